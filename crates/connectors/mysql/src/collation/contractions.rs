//! Finds the sequences that a collation weighs as one, such as Danish `aa`, or a Thai vowel and the consonant after it.

use std::ops::RangeInclusive;

use tenon_core::Result;
use tenon_core::collation::Weights;

use super::scale::Scale;

type Letters = &'static [RangeInclusive<char>];

/// The characters of a contraction are of one script. These are the scripts that have any, in Unicode's own table or in
/// a language's.
const SCRIPTS: [Letters; 24] = [
    &['\''..='\'', 'A'..='Z', 'a'..='z', '·'..='·', 'À'..='ž', 'Ơ'..='ư', '\u{300}'..='\u{335}', '\u{387}'..='\u{387}'],
    &['\u{300}'..='\u{311}', 'Ѐ'..='џ'],
    &['\u{621}'..='\u{655}', '\u{6c1}'..='\u{6d5}'],
    &['\u{900}'..='\u{97f}'],
    &['\u{980}'..='\u{9df}'],
    &['\u{a00}'..='\u{a5f}'],
    &['\u{b00}'..='\u{b5f}'],
    &['\u{b80}'..='\u{bdf}'],
    &['\u{c00}'..='\u{c5f}'],
    &['\u{c80}'..='\u{cdf}'],
    &['\u{d00}'..='\u{d5f}'],
    &['\u{d80}'..='\u{ddf}'],
    &['\u{e00}'..='\u{e4f}'],
    &['\u{e80}'..='\u{edf}'],
    &['\u{f70}'..='\u{fbf}'],
    &['\u{1000}'..='\u{103f}'],
    &['\u{1980}'..='\u{19cf}'],
    &['\u{1b00}'..='\u{1b4f}'],
    &['\u{3040}'..='\u{30ff}'],
    &['\u{aa80}'..='\u{aacf}'],
    &['\u{11120}'..='\u{1113f}'],
    &['\u{11330}'..='\u{1135f}'],
    &['\u{114b0}'..='\u{114bf}', '\u{115a0}'..='\u{115bf}'],
    &['\u{11930}'..='\u{1193f}'],
];
/// Hungarian `ddzs` has four.
const LONGEST: usize = 5;
const MOST_OF_ONE_LENGTH: usize = 1000;

/// Returns false if there is no end to them, as when a character's weight depends on the one before.
pub fn add_all(scale: &mut Scale<'_>, weights: &mut Weights) -> Result<bool> {
    if !scale.can_find_contractions()? {
        return Ok(true);
    }
    for script in SCRIPTS {
        let letters = Vec::from_iter(script.iter().cloned().flatten().map(String::from));
        let mut found = scale.contractions(&letters, &letters)?;
        for length in 2.. {
            let mut weighed = scale.weigh(&found)?;
            // A longer text may only have a shorter contraction in it.
            weighed.retain(|(text, levels)| !weights.predicts(text, levels));
            if weighed.is_empty() {
                break;
            }
            if length > LONGEST || weighed.len() > MOST_OF_ONE_LENGTH {
                return Ok(false);
            }
            for (text, levels) in &weighed {
                weights.add(text, levels);
            }
            let new = Vec::from_iter(weighed.into_iter().map(|(text, _)| text));
            // A contraction grows by a character that is in one already.
            let parts = Vec::from_iter(
                letters.iter().filter(|letter| found.iter().any(|text| text.contains(*letter))).cloned(),
            );
            found = [scale.contractions(&new, &parts)?, scale.contractions(&parts, &new)?].concat();
        }
    }
    Ok(true)
}
