//! `tenon drop` and `tenon rename`.

use std::io::{IsTerminal, Write};

use tenon_core::{Error, ErrorKind, Result, ignore_stop};
use tenon_engine::Chores;
use tenon_plan::Plan;

use crate::display::{print, printable};
use crate::log;

pub fn drop_pipeline(plan: &Plan, with_targets: bool, is_confirmed: bool) -> Result<()> {
    let chores = tenon_engine::plan_drop(plan, with_targets)?;
    list(&chores, "removes")?;
    if chores.all().all(|chore| chore.work.is_none()) {
        log::say(&format!("there is nothing of `{}` to remove", plan.name));
        return Ok(());
    }
    if !is_confirmed {
        confirm()?;
    }
    chores.run()?;
    log::say(&format!("the pipeline `{}` has been dropped", plan.name));
    Ok(())
}

pub fn rename(plan: &Plan, former: &str) -> Result<()> {
    if former == plan.name {
        return Err(Error::new(ErrorKind::Spec, format!("the spec's `pipeline` is still `{former}`"))
            .with_help("give the spec its new name first"));
    }
    let chores = tenon_engine::plan_rename(plan, former)?;
    if chores.all().next().is_none() {
        return Err(Error::failed(format!("the sink has nothing of a pipeline `{former}`"))
            .with_help("check that name; if it has been renamed already, run the pipeline"));
    }
    list(&chores, "hands over")?;
    chores.run()?;
    log::say(&format!("`{former}` is now `{}`, and its next run carries on", plan.name));
    Ok(())
}

fn list(chores: &Chores, verb: &str) -> Result<()> {
    let (done, kept): (Vec<_>, Vec<_>) = chores.all().partition(|chore| chore.work.is_some());
    let lines = done.iter().map(|chore| (verb, chore)).chain(kept.iter().map(|chore| ("keeps", chore)));
    let text: String = lines.map(|(verb, chore)| printable(&format!("{verb} {}", chore.what)) + "\n").collect();
    ignore_stop(print(text.as_bytes()))
}

fn confirm() -> Result<()> {
    let mut answer = String::new();
    if std::io::stdin().is_terminal() {
        write!(std::io::stderr(), "Remove these for good? [y/N] ")?;
        std::io::stdin().read_line(&mut answer)?;
    }
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Error::failed("nothing was removed").with_help("add --yes to remove what is listed")),
    }
}
