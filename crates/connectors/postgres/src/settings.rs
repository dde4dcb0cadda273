//! Finds what the server as a whole lacks, and says what supplies it, on a hosted server too.

use tenon_core::{Error, Result, Stop};

use crate::instance::Instance;
use crate::slot::State;
use crate::sql::number;
use crate::wire::{INSUFFICIENT_PRIVILEGE, quote};

const SETTINGS: &str = "SELECT current_setting('wal_level'), current_setting('max_slot_wal_keep_size'), \
    CASE WHEN NOT pg_is_in_recovery() THEN current_setting('synchronous_standby_names') END, current_setting('application_name'), \
    pg_is_in_recovery() AND current_setting('server_version_num')::int < 160000, \
    current_setting('max_replication_slots'), (SELECT count(*) FROM pg_replication_slots WHERE NOT starts_with(slot_name, 'tenon_copy_')), \
    current_setting('max_wal_senders'), (SELECT count(*) FROM pg_stat_replication WHERE application_name <> current_setting('application_name'))";

const MAY_REPLICATE: &str = "SELECT bool_or(rolname = current_user AND (rolreplication OR rolsuper) \
    OR rolname = 'rds_replication' AND pg_has_role(oid, 'USAGE')) FROM pg_roles";

fn set(name: &str, value: impl std::fmt::Display) -> String {
    format!(
        "run: ALTER SYSTEM SET {name} = {value}; and restart the server. On a hosted server, set it among its parameters"
    )
}

/// Returns the problems, and then the advice. A copy needs a second slot for a moment.
pub fn check(instance: &Instance, slot: Option<&State>, will_copy: bool, stop: &Stop) -> Result<[Vec<Error>; 2]> {
    let [level, kept_log, standbys, own_name, is_old_standby, most_slots, slots, most_senders, senders] =
        instance.ask(stop, |catalog| catalog.connection.values(SETTINGS, &[]))?;
    let mut problems = Vec::new();
    let mut advice = Vec::new();
    if level != "logical" {
        problems.push(Error::failed(format!("wal_level is '{level}', and must be 'logical'")).with_help(format!(
            "{}: rds.logical_replication = 1 on RDS and Aurora, cloudsql.logical_decoding = on on Cloud SQL",
            set("wal_level", "logical")
        )));
    }
    if is_old_standby == "t" {
        problems.push(
            Error::failed("a standby has no logical slots before Postgres 16").with_help("connect to the primary"),
        );
    }
    let is_word = |letter: char| letter.is_alphanumeric() || "_-*$".contains(letter);
    if standbys.split(|letter| !is_word(letter)).any(|name| name == "*" || name.eq_ignore_ascii_case(&own_name)) {
        problems.push(
            Error::failed(format!(
                "synchronous_standby_names is '{standbys}', so the server would take Tenon for a standby and have commits wait for it"
            ))
            .with_help("list the real standbys by name there"),
        );
    }
    let needed = number::<u32>(&slots)? + u32::from(slot.is_none()) + 1;
    if number::<u32>(&most_slots)? < needed {
        let lack =
            Error::failed(format!("max_replication_slots is {most_slots}, and a snapshot needs it to be {needed}"));
        let lack =
            lack.with_help(format!("drop a slot that is not in use, or {}", set("max_replication_slots", needed)));
        if will_copy || slot.is_none() { problems.push(lack) } else { advice.push(lack) }
    }
    let senders = number::<u32>(&senders)?;
    let is_denied = if number::<u32>(&most_senders)? <= senders {
        let lack = Error::failed(format!("max_wal_senders is {most_senders}, and {senders} are in use"));
        problems.push(lack.with_help(set("max_wal_senders", senders + 2)));
        instance.ask(stop, |catalog| catalog.connection.values(MAY_REPLICATE, &[]))? != ["t"]
    } else {
        let mut refusal = instance.open(true, stop).err();
        let denial = refusal.take_if(|error| error.code() == Some(INSUFFICIENT_PRIVILEGE));
        problems.extend(refusal);
        denial.is_some()
    };
    if is_denied {
        let user = quote(&instance.address.user);
        problems.push(Error::failed("the user lacks the REPLICATION attribute").with_help(format!(
            "run: ALTER ROLE {user} REPLICATION; or on RDS and Aurora: GRANT rds_replication TO {user};"
        )));
    }
    if kept_log == "-1" {
        advice.push(
            Error::failed("max_slot_wal_keep_size is unbounded, so the slot can fill the server's disk while the pipeline is stopped")
                .with_help("set it to what the disk can spare, as in: ALTER SYSTEM SET max_slot_wal_keep_size = '100GB';"),
        );
    }
    Ok([problems, advice])
}
