use std::time::Duration;

use tenon_core::Result;

use crate::point::Point;
use crate::wire::Connection;

const DUMP: u8 = 0x12;
const DUMP_GTID: u8 = 0x1e;
const HEARTBEAT: Duration = Duration::from_secs(2);
const FIRST_EVENT: u32 = 4;

/// Asks for every transaction after `held`. With no id, the server ends the stream at the log's end.
pub fn request_log(connection: &mut Connection, server_id: Option<u32>, held: &Point) -> Result<()> {
    let period = HEARTBEAT.as_nanos();
    connection.query(&format!(
        "SET @master_binlog_checksum = @@GLOBAL.binlog_checksum, @source_binlog_checksum = @@GLOBAL.binlog_checksum, \
         @master_heartbeat_period = {period}, @source_heartbeat_period = {period}, @mariadb_slave_capability = 4"
    ))?;
    let reader = [&u16::from(server_id.is_none()).to_le_bytes()[..], &server_id.unwrap_or(0).to_le_bytes()].concat();
    let dump = |offset: u32, file: &str| [&[DUMP], &offset.to_le_bytes()[..], &reader, file.as_bytes()].concat();
    let request = match held {
        Point::Gtids(set) => {
            let no_file = 0u32.to_le_bytes();
            let set = set.encode();
            let length = (set.len() as u32).to_le_bytes();
            [&[DUMP_GTID], &reader[..], &no_file, &u64::from(FIRST_EVENT).to_le_bytes(), &length, &set].concat()
        }
        // An offset past 4 GiB cannot be asked for, and what comes before it is passed over.
        Point::File(_, next) => dump(next.bytes.try_into().unwrap_or(0).max(FIRST_EVENT), &next.file),
        Point::Mariadb(_) => {
            connection.query(&format!("SET @slave_connect_state = '{held}'"))?;
            dump(FIRST_EVENT, "")
        }
    };
    connection.packets.socket.patience = HEARTBEAT * 30;
    connection.packets.command(&request)
}
