//! Finds what the server as a whole lacks, and says what supplies it, on a hosted server too.

use tenon_core::{Error, Result, Stop};
use tenon_database::Point as _;

use crate::binlog::request_log;
use crate::gtid::GtidSet;
use crate::instance::{Instance, log_status};
use crate::point::Point;
use crate::preflight::needs;
use crate::variables::{how_to_set, variable};
use crate::wire::{Connection, is_denied};

const SETTINGS: [(&str, &str); 3] = [("log_bin", "ON"), ("binlog_format", "ROW"), ("binlog_row_image", "FULL")];
const RETENTION: &str = "binlog retention hours";

pub fn problems(
    server: &Instance,
    connection: &mut Connection,
    allows_filters: bool,
    stop: &Stop,
) -> Result<Vec<Error>> {
    let mut problems = Vec::new();
    for (name, needed) in SETTINGS {
        if let Some(found) = variable(connection, name)?.filter(|found| found != needed) {
            let help = how_to_set(name, needed, server.dialect);
            problems.push(Error::failed(format!("{name} is '{found}', and must be '{needed}'")).with_help(help));
        }
    }
    let status = log_status(connection);
    let status = needs(status, "REPLICATION CLIENT", "*.*", connection);
    // With no point to ask for, only a refusal says anything.
    let end = server.end_of_log(connection).ok().filter(|_| problems.is_empty());
    let mut reader = server.open(stop)?;
    let nothing = if server.dialect.is_mariadb { Point::parse_mariadb("")? } else { Point::Gtids(GtidSet::default()) };
    let attempt = request_log(&mut reader, None, end.as_ref().unwrap_or(&nothing))
        .and_then(|()| reader.packets.receive().map(drop));
    let attempt = attempt.or_else(|error| if end.is_some() || is_denied(&error) { Err(error) } else { Ok(()) });
    problems.extend(needs(attempt, "REPLICATION SLAVE", "*.*", connection).err());
    match status.as_deref() {
        Ok([_, _, only, ignored, ..]) if !(allows_filters || only.is_empty() && ignored.is_empty()) => {
            let name = if only.is_empty() { "binlog-ignore-db" } else { "binlog-do-db" };
            problems.push(
                Error::failed(format!(
                    "{name} is set, so a TRUNCATE or an ALTER is not logged if its session uses another database"
                ))
                .with_help("remove it from the server, or set `allowLogFilters: true` if no session does that"),
            );
        }
        Ok(_) => problems.extend(check_logs_what_it_replicates(server, connection).err()),
        Err(error) => problems.push(error.clone()),
    }
    Ok(problems)
}

fn check_logs_what_it_replicates(server: &Instance, connection: &mut Connection) -> Result<()> {
    let (name, value) = match variable(connection, "log_replica_updates")? {
        None => ("log_slave_updates", variable(connection, "log_slave_updates")?),
        value => ("log_replica_updates", value),
    };
    if value.is_none_or(|value| value == "ON") || !is_replica(server, connection)? {
        return Ok(());
    }
    let promoted =
        if server.dialect.is_mariadb { ". If it is no replica any more, GRANT SLAVE MONITOR shows that" } else { "" };
    Err(Error::failed(format!("{name} is off, so the changes that this server replicates are not in its log"))
        .with_help(format!("start it with --{}, or read from the primary{promoted}", name.replace('_', "-"))))
}

fn is_replica(server: &Instance, connection: &mut Connection) -> Result<bool> {
    if !server.dialect.is_mariadb {
        let channels = connection.query("SHOW REPLICA STATUS").or_else(|_| connection.query("SHOW SLAVE STATUS"));
        return Ok(!channels?.is_empty());
    }
    match connection.query("SHOW ALL SLAVES STATUS") {
        // That takes a privilege of its own. One that has been promoted has logged more than it replicated.
        Err(error) if is_denied(&error) => {
            let [_, running] = connection.values("SHOW GLOBAL STATUS LIKE 'Slaves_running'")?;
            let [replicated] = connection.values("SELECT @@GLOBAL.gtid_slave_pos")?;
            Ok(running != "0" || !server.end_of_log(connection)?.covers(&Point::parse_mariadb(&replicated)?))
        }
        channels => Ok(!channels?.is_empty()),
    }
}

/// RDS deletes a log as soon as it can, unless it is told otherwise.
pub fn advice(connection: &mut Connection) -> Result<Option<Error>> {
    let is_rds = variable(connection, "basedir")?.is_some_and(|folder| folder.starts_with("/rdsdbbin"));
    let lack = match connection.query(&format!("SELECT value FROM mysql.rds_configuration WHERE name = '{RETENTION}'"))
    {
        Ok(hours) if hours.concat().concat().is_empty() => "is not set",
        Err(_) if is_rds => "cannot be read by this user, and may not be set",
        _ => return Ok(None),
    };
    let lack =
        Error::failed(format!("RDS's '{RETENTION}' {lack}, and without it a short stop loses the pipeline's place"));
    Ok(Some(lack.with_help(format!("run: CALL mysql.rds_set_configuration('{RETENTION}', 168);"))))
}
