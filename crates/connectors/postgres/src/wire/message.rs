use tenon_core::{Error, Result};

#[cold]
pub fn malformed() -> Error {
    Error::failed("Postgres sent data that does not follow its protocol")
}

/// A message to the server. Only the first of a connection has no tag.
pub fn message(tag: &[u8], parts: &[&[u8]]) -> Vec<u8> {
    let length = 4 + parts.iter().map(|part| part.len()).sum::<usize>() as u32;
    [tag, &length.to_be_bytes(), &parts.concat()].concat()
}

/// The unread part of a message from the server.
#[derive(Clone, Copy)]
pub struct Body<'a>(pub &'a [u8]);

impl<'a> Body<'a> {
    #[inline(always)]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(malformed)
    }

    #[inline(always)]
    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N)?.try_into().map_err(|_| malformed())
    }

    #[inline(always)]
    pub fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    #[inline(always)]
    pub fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_be_bytes)
    }

    #[inline(always)]
    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_be_bytes)
    }

    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_be_bytes)
    }

    /// Up to a zero byte.
    pub fn name(&mut self) -> Result<String> {
        let name = self.take(self.0.iter().position(|&byte| byte == 0).ok_or_else(malformed)?)?;
        self.u8().map(|_| String::from_utf8_lossy(name).into_owned())
    }

    /// Bytes after their length, which is -1 for null.
    #[inline(always)]
    pub fn value(&mut self) -> Result<Option<&'a [u8]>> {
        match self.u32()? {
            u32::MAX => Ok(None),
            length => self.take(length as usize).map(Some),
        }
    }
}
