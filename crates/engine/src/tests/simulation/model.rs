//! The oracle: a pipeline's two joins, worked out from the database's history by nested loops.

use fastrand::Rng;

use super::database::{CUSTOMERS, ORDERS};
use super::rows::{Row, Rows};
use super::world::State;

#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub is_inner: bool,
    pub repairs: bool,
}

/// Orders follow their customers, whose regions are then looked up in a query.
#[derive(Clone, Copy, Debug)]
pub struct Model {
    pub customers: Step,
    pub regions: Step,
}

impl Model {
    pub fn draw(random: &mut Rng) -> Self {
        let [customers, mut regions] = [(); 2].map(|()| Step { is_inner: random.bool(), repairs: random.bool() });
        // A row that is read back gets its customer as of that moment, which no history could predict.
        regions.is_inner &= customers.repairs || !regions.repairs;
        Self { customers, regions }
    }

    pub fn spec(&self) -> String {
        let [customers, regions] = [self.customers, self.regions].map(|Step { is_inner, repairs }| {
            let join_type = if is_inner { "inner" } else { "left" };
            format!("joinType: {join_type}, onChange: {}", if repairs { "repair" } else { "ignore" })
        });
        format!(
            "pipeline: p
source: {{kind: fake}}
tables:
  - source: orders
    target: orders
    enrich:
      - {{table: c, source: {{follow: customers}}, on: {{customer: id}}, select: [region], {customers}}}
      - {{table: r, source: {{uri: regions}}, on: {{c.region: id}}, select: [tax], {regions}}}"
        )
    }

    pub fn repairs(&self) -> bool {
        self.customers.repairs || self.regions.repairs
    }

    /// What a target holds at transaction `until`, once every repair is done.
    pub fn expected(&self, state: &State, copied_at: usize, until: usize) -> Rows {
        let history = &state.database;
        let look_up = |step: Step, rows: &Rows, key: Option<i64>| match key.and_then(|key| rows.get(&key)) {
            Some(row) => Some(row[1]),
            None => (!step.is_inner).then_some(None),
        };
        let joined = |(&id, order): (&i64, &Row)| {
            let time = if self.customers.repairs { until } else { history.time_of(id, copied_at, until) };
            let region = look_up(self.customers, &history.0[time].after[CUSTOMERS], order[1])?;
            let tax = look_up(self.regions, &state.regions, region)?;
            Some((id, [&order[..], &[region, tax]].concat()))
        };
        history.0[until].after[ORDERS].iter().filter_map(joined).collect()
    }
}
