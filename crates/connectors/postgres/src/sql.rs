//! What the questions to the catalog have in common.

use std::str::FromStr;

use tenon_core::Result;

use crate::wire::malformed;

/// Starts a query about the table `$1`.`$2`, which is `root`. `tree` is it with all its partitions, or all the tables that
/// inherit from it. Unlike `pg_partition_tree`, this takes no locks.
pub const WITH_TABLE: &str = "WITH RECURSIVE root AS (SELECT c.* FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace \
    WHERE nspname = $1 AND relname = $2), below AS (SELECT oid FROM root UNION SELECT inhrelid FROM below \
    JOIN pg_inherits ON inhparent = below.oid WHERE NOT inhdetachpending), \
    tree AS (SELECT c.* FROM pg_class c WHERE oid = ANY (ARRAY(SELECT oid FROM below)) AND relpersistence <> 't')";

pub fn number<T: FromStr>(text: &str) -> Result<T> {
    text.parse().map_err(|_| malformed())
}
