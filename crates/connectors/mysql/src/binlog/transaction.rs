use crate::point::TransactionId;

pub struct Transaction {
    pub id: TransactionId,
    /// When it committed, in microseconds.
    pub time: i64,
    /// Whether it lasts until a commit. Otherwise its first statement is all of it.
    pub is_explicit: bool,
    /// Whether its statement is the announcement or the rollback of an ALTER, and so changes nothing.
    pub is_void: bool,
}
