//! A list of strings in one shared allocation.

use std::sync::Arc;

const DIGIT_BITS: u32 = 6;
const DIGIT_MASK: u8 = (1 << DIGIT_BITS) - 1;
const MORE_DIGITS: u8 = 1 << DIGIT_BITS;

/// Each string follows its length. Lengths are written in ASCII bytes, low digits first, so the
/// whole is a `str` and reading needs no UTF-8 check. An empty list allocates nothing.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Packed(Option<Arc<str>>);

impl Packed {
    pub(crate) fn iter(&self) -> Strings<'_> {
        Strings(self.0.as_deref().unwrap_or_default())
    }

    pub(crate) fn get(&self, index: usize) -> &str {
        self.iter().nth(index).unwrap_or_default()
    }

    pub(crate) fn share_if_equal(&mut self, other: &Self) {
        if self == other {
            self.clone_from(other);
        }
    }
}

impl<'a> FromIterator<&'a str> for Packed {
    fn from_iter<I: IntoIterator<Item = &'a str>>(strings: I) -> Self {
        let mut strings = strings.into_iter().peekable();
        // Enough for most, so that it seldom has to grow.
        let mut text = String::with_capacity(strings.peek().map_or(0, |_| 512));
        for string in strings {
            let mut length = string.len();
            while length > usize::from(DIGIT_MASK) {
                text.push(char::from(length as u8 & DIGIT_MASK | MORE_DIGITS));
                length >>= DIGIT_BITS;
            }
            text.push(char::from(length as u8));
            text.push_str(string);
        }
        Self((!text.is_empty()).then(|| text.into()))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Strings<'a>(&'a str);

impl<'a> Iterator for Strings<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let (mut length, mut digits) = (0, 0);
        loop {
            let digit = *self.0.as_bytes().get(digits)?;
            length |= usize::from(digit & DIGIT_MASK) << (digits as u32 * DIGIT_BITS);
            digits += 1;
            if digit & MORE_DIGITS == 0 {
                break;
            }
        }
        let (string, rest) = self.0.get(digits..)?.split_at_checked(length)?;
        self.0 = rest;
        Some(string)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn strings_come_back_whole(parts in prop::collection::vec((".{0,3}", 0..3000usize), 0..5)) {
            let strings: Vec<String> = parts.iter().map(|(text, times)| text.repeat(*times)).collect();
            let packed: Packed = strings.iter().map(String::as_str).collect();
            prop_assert_eq!(packed.iter().collect::<Vec<_>>(), strings);
        }
    }
}
