//! Takes the turns of the engine's threads in an order that the seed decides, and checks the targets after each.

use std::collections::VecDeque;

use tenon_core::{Count, ErrorKind, Feed, Result, Stop};
use tenon_ops::lookup::Slot;

use super::database::{CUSTOMERS, Events, LogReader, ORDERS, REGIONS, position};
use super::model::Model;
use super::world::World;
use crate::deliver::{Commons, Deliverer, Pace, open_all};
use crate::lane::{Inlet, Stage};
use crate::message::{Parcel, Route};
use crate::tests::fake;
use crate::{Monitor, Pipeline};

const TURNS: u32 = 600;
const REGIONS_OPERATOR: usize = 1;

pub struct Simulation {
    pub world: World,
    pub model: Model,
    turns: u32,
    /// The transaction at which the orders were last copied.
    copied_at: usize,
    pub repaired_rows: u64,
    /// How many attempts began with the mirror behind its target.
    pub late_mirrors: u32,
}

enum Ending {
    Crash,
    CaughtUp,
}

/// What is on its way through one attempt.
struct Threads<'a> {
    log: LogReader,
    stage: Stage,
    deliverer: Deliverer<'a>,
    to_join: VecDeque<Parcel>,
    to_deliver: VecDeque<Parcel>,
    routes: &'a [Route],
    monitor: &'a Monitor,
}

impl Simulation {
    pub fn new(seed: u64) -> Self {
        let world = World::new(seed);
        let model = Model::draw(&mut world.lock().random);
        Self { world, model, turns: 0, copied_at: 0, repaired_rows: 0, late_mirrors: 0 }
    }

    /// One process after another, until the turns have run out.
    pub fn run(&mut self) {
        let plan = fake::plan(&self.model.spec(), self.world.clone());
        loop {
            let monitor = Monitor::default();
            let mut pipeline = Pipeline::new(&plan, false, &monitor).unwrap();
            self.change_regions();
            self.refresh(pipeline.tables[0].chain.operators[REGIONS_OPERATOR].slot().unwrap());
            let ending = loop {
                match self.attempt(&mut pipeline) {
                    Ok(ending) => break ending,
                    Err(error) => assert_eq!(error.kind(), ErrorKind::Transient, "{error}"),
                }
                self.check_commits();
            };
            self.repaired_rows += monitor.status().targets[ORDERS].others.get(&Count::RepairedRows).unwrap_or(&0);
            if let Ending::CaughtUp = ending {
                break;
            }
        }
    }

    /// Every restart compares all rows, which would hide a mistake from a check that came only at the end.
    fn settle_and_check(&self, threads: &mut Threads<'_>) -> Result<()> {
        self.world.lock().is_calm = true;
        threads.catch_up(&self.world)?;
        let mut state = self.world.lock();
        let end = state.database.end();
        assert_eq!(state.targets.each_ref().map(|target| position(&target.progress)), [Some(end); 2]);
        assert_eq!(state.targets[ORDERS].rows, self.model.expected(&state, self.copied_at, end));
        state.is_calm = false;
        Ok(())
    }

    fn attempt(&mut self, pipeline: &mut Pipeline) -> Result<Ending> {
        let routes = &pipeline.routes();
        let regions = pipeline.tables[0].chain.operators[REGIONS_OPERATOR].slot().unwrap().clone();
        let stage = Stage::all_of(&pipeline.tables, false).remove(0);
        let Pipeline { source, tables, rejects, monitor, plan, .. } = pipeline;
        let (mut tables, starts) = open_all(tables, source.as_mut(), None)?;
        let held = [ORDERS, CUSTOMERS].map(|table| starts[table].held().and_then(position));
        self.late_mirrors += u32::from(held[CUSTOMERS] < held[ORDERS]);
        if held[ORDERS].is_none() {
            self.copied_at = self.world.lock().database.end();
        }
        let (log, opening) = LogReader::open(&self.world.lock().database, &starts);
        let stop = &Stop::default();
        // The interval is too long ever to pass by itself.
        let commons = &Commons { rejects, acknowledge: None.into(), stop };
        let deliverer = Deliverer::new(tables.remove(0), commons, Pace::of(0, 1, plan.commit_interval));
        let mut threads =
            Threads { log, stage, deliverer, to_join: VecDeque::new(), to_deliver: VecDeque::new(), routes, monitor };
        threads.send(opening)?;

        while self.turns < TURNS {
            self.turns += 1;
            let turn = self.draw(100);
            match turn {
                0 => return Ok(Ending::Crash),
                1 => self.settle_and_check(&mut threads)?,
                2..10 => {
                    let state = &mut *self.world.lock();
                    state.database.write(&mut state.random);
                }
                10..13 => {
                    self.change_regions();
                    self.refresh(&regions);
                }
                13..19 => threads.read(&self.world, 1 + turn % 3)?,
                19..50 => threads.join()?,
                50..85 => threads.deliver()?,
                _ => threads.deliverer.commit(routes[turn % 2].mirror)?,
            }
            self.check_commits();
        }
        self.settle_and_check(&mut threads).map(|()| Ending::CaughtUp)
    }

    fn draw(&self, choices: usize) -> usize {
        self.world.lock().random.usize(..choices)
    }

    /// Without repair, no model could say which load a row was joined to.
    fn change_regions(&self) {
        let id = self.draw(REGIONS as usize) as i64;
        let tax = self.draw(4) as i64;
        let regions = &mut self.world.lock().regions;
        if self.model.regions.repairs {
            if tax == 0 {
                regions.remove(&id)
            } else {
                regions.insert(id, vec![Some(id), Some(tax)])
            };
        }
    }

    fn refresh(&self, slot: &Slot) {
        slot.store(slot.build(&self.world.lock().regions(), std::time::Instant::now()).unwrap()).unwrap();
    }

    fn check_commits(&self) {
        let state = self.world.lock();
        let [orders, mirror] = state.targets.each_ref().map(|target| position(&target.progress));
        if let Some(mirror) = mirror {
            assert_eq!(state.targets[CUSTOMERS].rows, state.database.0[mirror].after[CUSTOMERS]);
        }
        if let Some(orders) = orders {
            assert!(
                mirror.is_some_and(|mirror| mirror <= orders),
                "the mirror is at {mirror:?}, its target at {orders}"
            );
            if !self.model.repairs() {
                assert_eq!(state.targets[ORDERS].rows, self.model.expected(&state, self.copied_at, orders));
            }
        }
    }
}

impl Threads<'_> {
    fn send(&mut self, events: Events) -> Result<()> {
        let send = |parcel| {
            self.to_join.push_back(parcel);
            Ok(())
        };
        let mut inlet = Inlet {
            send,
            routes: self.routes,
            monitor: self.monitor,
            places: vec![0, 1],
            totals: vec![None; 2],
            is_endless: true,
            gate: None,
        };
        events.into_iter().try_for_each(|(table, event)| inlet.send(table, event))
    }

    fn read(&mut self, world: &World, transactions: usize) -> Result<()> {
        let events = self.log.read(&world.lock().database, transactions);
        self.send(events)
    }

    fn join(&mut self) -> Result<()> {
        let forward = &mut |parcel| {
            self.to_deliver.push_back(parcel);
            Ok(())
        };
        self.stage.forward_marks(forward)?;
        self.to_join.pop_front().map_or(Ok(()), |parcel| self.stage.take(parcel, forward, &Stop::default()))
    }

    fn deliver(&mut self) -> Result<()> {
        if let Some(parcel) = self.to_deliver.pop_front() {
            self.deliverer.take(parcel)?;
        }
        self.deliverer.commit_what_is_due()
    }

    fn catch_up(&mut self, world: &World) -> Result<()> {
        self.read(world, 3)?;
        while !self.log.is_caught_up(&world.lock().database) {
            self.read(world, 3)?;
        }
        self.join()?;
        while !self.to_join.is_empty() || !self.to_deliver.is_empty() {
            self.join()?;
            self.deliver()?;
        }
        self.routes.iter().try_for_each(|&route| self.deliverer.commit(route.mirror))
    }
}
