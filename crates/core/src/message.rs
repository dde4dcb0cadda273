/// A message beside the output: a notification, a resend or a dead letter.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    pub topic: String,
    /// By the key, if absent.
    pub partition: Option<i32>,
    pub key: Option<Vec<u8>>,
    pub value: Vec<u8>,
    pub headers: Headers,
    pub time: Option<i64>,
    pub resend: Option<Resend>,
}

/// What a message carries round the loop of `resend`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Resend {
    pub first_miss: i64,
    /// Not before this is it looked up again.
    pub due: i64,
    /// The message's own time. The copy gets a new one, or retention might delete it between passes.
    pub time: Option<i64>,
}

/// A message's headers in one buffer: each name and value after four bytes of length.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Headers(pub Vec<u8>);

const NULL: u32 = u32::MAX;

impl Headers {
    pub fn push(&mut self, name: &[u8], value: Option<&[u8]>) {
        for part in [Some(name), value] {
            self.0.extend(part.map_or(NULL, |part| part.len() as u32).to_le_bytes());
            self.0.extend_from_slice(part.unwrap_or_default());
        }
    }

    pub fn read(mut buffer: &[u8]) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        let mut part = move || {
            let (length, rest) = buffer.split_first_chunk()?;
            let length = Some(u32::from_le_bytes(*length)).filter(|&length| length != NULL);
            let (part, rest) = rest.split_at_checked(length.unwrap_or(0) as usize)?;
            buffer = rest;
            Some(length.map(|_| part))
        };
        std::iter::from_fn(move || Some((part()??, part()?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_keep_their_order_repeats_and_nulls() {
        let given: [(&[u8], Option<&[u8]>); 3] = [(b"a", Some(b"")), (b"a", None), (b"", Some(b"\xff"))];
        let mut headers = Headers::default();
        given.iter().for_each(|(name, value)| headers.push(name, *value));
        assert_eq!(Headers::read(&headers.0).collect::<Vec<_>>(), given);
    }
}
