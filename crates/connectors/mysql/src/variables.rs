//! Reads a server's variable, and says how to set one.

use tenon_core::Result;

use crate::Dialect;
use crate::wire::Connection;

pub fn how_to_set(name: &str, value: &str, dialect: Dialect) -> String {
    let hosted = "On a hosted server, set it among its parameters";
    match name {
        "log_bin" => "start the server with --log-bin. On RDS, turn on automated backups".to_owned(),
        _ if dialect.is_mariadb => {
            format!("run: SET GLOBAL {name} = {value}; and set it in the server's option file too. {hosted}")
        }
        _ => format!("run: SET PERSIST {name} = {value}; {hosted}"),
    }
}

pub fn variable(connection: &mut Connection, name: &str) -> Result<Option<String>> {
    let mut rows = connection.query(&format!("SHOW GLOBAL VARIABLES WHERE Variable_name = '{name}'"))?;
    Ok(rows.pop().and_then(|mut row| row.pop()))
}
