//! The ways in which a sample is damaged.

use std::ops::Range;

use fastrand::Rng;

const OPENERS: [&[u8]; 7] = [b"[", b"{", b"(", b"{\"a\":", b"[{", b"\"", b"- "];

/// One of the samples, with a few changes. Most have one, so that the parser gets far.
pub fn mutant(samples: &[&[u8]], random: &mut Rng) -> Vec<u8> {
    let mut bytes = pick(samples, random).to_vec();
    for _ in 0..pick(&[1, 1, 1, 2, 2, 3, 6], random) {
        let range = range_in(&bytes, random);
        let at = range.start;
        match random.u8(..12) {
            0..=2 => bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte ^= 1 << random.u8(..8)),
            3..=5 => bytes.iter_mut().skip(at).zip(boundary(random)).for_each(|(byte, new)| *byte = new),
            6 => bytes.truncate(at),
            7 => drop(bytes.drain(range)),
            8 => drop(bytes.splice(at..at, bytes[range].repeat(pick(&[1, 1, 2, 40], random)))),
            9 | 10 => {
                let other = pick(samples, random);
                let replaced = if random.bool() { range } else { at..at };
                bytes.splice(replaced, other[range_in(other, random)].iter().copied());
            }
            _ => drop(bytes.splice(at..at, pick(&OPENERS, random).repeat(pick(&[1, 3, 40, 200, 20_000], random)))),
        }
    }
    bytes
}

fn pick<T: Copy>(choices: &[T], random: &mut Rng) -> T {
    choices[random.usize(..choices.len())]
}

/// Mostly a short one.
fn range_in(bytes: &[u8], random: &mut Rng) -> Range<usize> {
    let start = random.usize(..bytes.len().max(1));
    let longest = pick(&[1, 4, 16, 256], random);
    start..bytes.len().min(start + random.usize(1..=longest))
}

/// An integer of 1, 2, 4 or 8 bytes at or near an end of its range, in either byte order.
fn boundary(random: &mut Rng) -> Vec<u8> {
    let width = pick(&[1, 2, 4, 8], random);
    let most = u64::MAX >> (64 - 8 * width);
    // Protocols keep the last few values of a byte to announce a longer field.
    let value = pick(&[0, 1, most / 2, most / 2 + 1, most, most, most - random.u64(1..6)], random);
    let mut field = value.to_le_bytes()[..width].to_vec();
    if random.bool() {
        field.reverse();
    }
    field
}
