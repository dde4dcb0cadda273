//! What no two of a spec's inputs and outputs may have in common.

use tenon_spec::{Broker, Ends, SpecReader};

use crate::{DeadLetterPlan, TablePlan};

pub fn check(reader: &SpecReader<'_>, tables: &[&TablePlan], dead_letter: Option<&DeadLetterPlan>, ends: Ends<'_>) {
    let targets = || tables.iter().map(|table| &table.main.target);
    let mirrors = || tables.iter().flat_map(|table| &table.mirrors).map(|(_, mirror)| &mirror.target);
    reader.report_repeats(mirrors(), "that is a mirror's name; change this `table`");
    for target in targets().filter(|target| mirrors().any(|mirror| mirror == *target)) {
        reader.report(target.span, "this is the name of a followed table's mirror", "choose another target");
    }
    if ends.sink_cannot(|can| can.merge_tables).is_some() {
        reader.report_repeats(targets(), "give each table a target of its own");
    }
    let standard_inputs = tables.iter().map(|table| &table.main.source.name).filter(|name| name.value == "-");
    reader.report_repeats(standard_inputs, "only one table can read standard input");
    for table in tables {
        check_for_loops(reader, table, dead_letter, ends);
    }
}

/// A table that reads what it writes would pass one message round for ever.
fn check_for_loops(reader: &SpecReader<'_>, table: &TablePlan, dead_letter: Option<&DeadLetterPlan>, ends: Ends<'_>) {
    let is_written = |broker: &dyn Broker| ends.broker().is_some_and(|written| written.address() == broker.address());
    let mut written = table.side_topics(dead_letter);
    written.extend(ends.sink.and_then(|sink| sink.spec.broker()).map(|_| table.main.target.value.clone()));
    let reads_there = ends.source.and_then(|source| source.spec.broker()).is_some_and(is_written);
    let streams = table.main.source.topics().filter(|topic| reads_there && written.contains(topic));

    // A reference may well be the table's own output.
    let dead_letter = dead_letter.and_then(DeadLetterPlan::topic);
    let references = table.references().filter_map(|reference| reference.origin.external()?.topic());
    let references = references.filter(|(broker, topic)| is_written(*broker) && dead_letter == Some(topic));
    for topic in streams.chain(references.map(|(_, topic)| topic)) {
        let message = format!("this table writes to `{topic}` too, and would feed itself for ever");
        reader.report(topic.span, message, "write to another topic");
    }
}
