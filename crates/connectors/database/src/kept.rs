use tenon_core::{ErrorKind, Result};

/// A connection that is kept between questions. It is let go after any failure, since an answer may be left unread.
pub struct Kept<C>(Option<C>);

impl<C> Default for Kept<C> {
    fn default() -> Self {
        Self(None)
    }
}

impl<C> Kept<C> {
    /// `ping` tells a connection that the server or the network has closed meanwhile.
    pub fn ask<T>(
        &mut self,
        ping: impl FnOnce(&mut C) -> Result<()>,
        open: impl FnOnce() -> Result<C>,
        question: impl FnOnce(&mut C) -> Result<T>,
    ) -> Result<T> {
        let mut connection = match self.0.take().map(|mut kept| ping(&mut kept).map(|()| kept)) {
            Some(Err(error)) if error.kind() == ErrorKind::Stopped => return Err(error),
            Some(Ok(kept)) => kept,
            _ => open()?,
        };
        question(&mut connection).inspect(|_| self.0 = Some(connection))
    }
}
