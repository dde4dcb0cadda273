//! MD5, SHA-2 and hex.

use md5::Md5;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};
use tenon_core::{Error, Result};

use super::library::{Library, constant_text, wrong_type};
use crate::expr::Expr;
use crate::kernel::{Kernel, bytes, texts};
use crate::types::Type;

const LOWER_DIGITS: &[u8; 16] = b"0123456789abcdef";
const UPPER_DIGITS: &[u8; 16] = b"0123456789ABCDEF";

fn digest<D: Digest>() -> Kernel {
    bytes(|row, out| row.bytes(0).map(|own| out.extend_from_slice(&D::digest(own))))
}

fn foreign(text: &Expr, help: &str) -> Error {
    text.refusal("Tenon has this text in UTF-8, and the database has other bytes for it", help)
}

impl Library<'_> {
    /// Bytes, or a text whose bytes in the database are those of UTF-8.
    pub(super) fn as_bytes(&self, value: Expr) -> Result<Expr> {
        if value.ty == Type::Bytes {
            return Ok(value);
        }
        let text = self.as_text(value)?;
        if !self.is_mysql() {
            return if self.session.is_unicode {
                Ok(text)
            } else {
                Err(foreign(&text, "write convert_to(..., 'UTF8')"))
            };
        }
        let collation = self.collation_of(&text)?;
        match collation.starts_with("utf8") || collation.starts_with("ascii") {
            true => Ok(text),
            false => Err(foreign(&text, "write CONVERT(... USING utf8mb4)")),
        }
    }

    fn in_hex(&self, name: &'static str, value: Expr, digits: &'static [u8; 16]) -> Expr {
        let spell = |byte: &u8| [byte >> 4, byte & 15].map(|half| char::from(digits[usize::from(half)]));
        Expr::function(
            name,
            self.text_type(),
            [value],
            texts(move |row, out| row.bytes(0).map(|own| out.extend(own.iter().flat_map(spell)))),
        )
    }

    pub fn md5(&self, value: Expr) -> Result<Expr> {
        let digest = Expr::function("md5", Type::Bytes, [self.as_bytes(value)?], digest::<Md5>());
        Ok(self.in_hex("md5", digest, LOWER_DIGITS))
    }

    /// Postgres's, which take and give bytes.
    pub fn sha(&self, bits: i128, value: Expr) -> Result<Expr> {
        let value = if self.is_mysql() { self.as_bytes(value)? } else { self.convert(value, &Type::Bytes)? };
        let kernel = match bits {
            224 => digest::<Sha224>(),
            384 => digest::<Sha384>(),
            512 => digest::<Sha512>(),
            _ => digest::<Sha256>(),
        };
        Ok(Expr::function("sha2", Type::Bytes, [value], kernel))
    }

    /// MySQL's.
    pub fn sha2(&self, value: Expr, bits: Expr) -> Result<Expr> {
        let known =
            bits.as_whole().filter(|own| matches!(bits.ty, Type::Int(_)) && [0, 224, 256, 384, 512].contains(own));
        let known = known.ok_or_else(|| bits.refusal("SHA2 has no such length", "write 224, 256, 384 or 512"))?;
        Ok(self.in_hex("sha2", self.sha(known, value)?, LOWER_DIGITS))
    }

    pub fn hex(&self, value: Expr) -> Result<Expr> {
        match value.ty {
            Type::Int(_) => {
                let kernel = texts(|row, out| row.whole(0).map(|own| out.push_str(&format!("{:X}", own as u64))));
                Ok(Expr::function("hex", self.text_type(), [value], kernel))
            }
            Type::Bytes | Type::Text(_) => Ok(self.in_hex("hex", self.as_bytes(value)?, UPPER_DIGITS)),
            _ => Err(wrong_type(&value, "a text or an integer")),
        }
    }

    pub fn encode(&self, value: Expr, format: Expr) -> Result<Expr> {
        match constant_text(&format, "the format")? {
            "hex" => Ok(self.in_hex("encode", self.convert(value, &Type::Bytes)?, LOWER_DIGITS)),
            _ => Err(format.refusal("Tenon has only one format", "write 'hex'")),
        }
    }

    pub fn convert_to(&self, text: Expr, encoding: Expr) -> Result<Expr> {
        match &*constant_text(&encoding, "the encoding")?.to_uppercase() {
            "UTF8" | "UTF-8" => {
                Ok(self.as_text(text)?.implicit(Type::Bytes, bytes(|row, out| row.bytes(0).map(|own| out.extend(own)))))
            }
            _ => Err(encoding.refusal("Tenon has only one encoding", "write 'UTF8'")),
        }
    }
}
