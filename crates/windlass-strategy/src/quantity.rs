//! Resource quantities, such as `500m` and `1Gi`.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use serde_json::Value;

const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const NANO: i64 = -9;
const NANOS_PER_UNIT: i128 = 1_000_000_000;
/// The server has no such limit, and takes minutes over a large enough exponent.
const MAX_DIGITS: i64 = 1000;

/// A quantity, read as the server reads it and compared by value: `1000m` equals `1`.
///
/// Values are exact. As on the server, they are rounded up to a billionth, and one with a binary
/// suffix stops at 2⁶³ − 1. It prints in the form that the server stores.
#[derive(Clone, Debug)]
pub struct Quantity {
    negative: bool,
    /// Without leading or trailing zeros, so empty for zero.
    digits: String,
    /// The power of ten of the last digit.
    exponent: i64,
    notation: Notation,
    /// The text as sent, where the server takes it to be canonical already.
    spelling: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Notation {
    Decimal,
    Binary,
    Exponent,
}

/// Text that is not a [`Quantity`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum QuantityError {
    /// It is not a number and a suffix.
    #[error("must be a quantity, such as 500m, 2 or 1Gi")]
    Malformed,
    /// Written out, it has more than 1,000 digits.
    #[error("the quantity overflows: it has more than {MAX_DIGITS} digits")]
    Overflow,
}

impl Quantity {
    /// Reads a JSON string or number.
    ///
    /// # Errors
    /// The value is of another type, malformed or too large.
    pub fn from_json(value: &Value) -> Result<Self, QuantityError> {
        match value {
            Value::String(text) => text.trim_matches(' ').parse(),
            Value::Number(number) => number.to_string().parse(),
            _ => Err(QuantityError::Malformed),
        }
    }

    /// The value in billionths, saturating at about 10²⁹ units.
    pub(crate) fn nanos(&self) -> i128 {
        let zeros = std::iter::repeat_n(
            b'0',
            usize::try_from(self.exponent - NANO).unwrap_or_default(),
        );
        let size = self
            .digits
            .bytes()
            .chain(zeros)
            .fold(0_i128, |size, digit| {
                size.saturating_mul(10)
                    .saturating_add((digit - b'0').into())
            });
        if self.negative { -size } else { size }
    }

    /// Another value, given in billionths, in the notation of this one.
    pub(crate) fn with_nanos(&self, nanos: i128) -> Self {
        Self::new(
            nanos < 0,
            &nanos.unsigned_abs().to_string(),
            NANO,
            self.notation,
        )
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.exponent >= 0
    }

    /// Rounds away from zero, to a multiple of ten to the power of `exponent`.
    pub(crate) fn round_up(&mut self, exponent: i64) {
        if self.exponent < exponent {
            let excess = usize::try_from(exponent - self.exponent).unwrap_or(usize::MAX);
            let kept = &self.digits[..self.digits.len().saturating_sub(excess)];
            *self = Self::new(
                self.negative,
                &multiply_add(kept, 1, 1),
                exponent,
                self.notation,
            );
        }
    }

    fn new(negative: bool, digits: &str, exponent: i64, notation: Notation) -> Self {
        let digits = digits.trim_start_matches('0');
        let significant = digits.trim_end_matches('0');
        let zero = significant.is_empty();
        Self {
            negative: negative && !zero,
            digits: significant.to_owned(),
            exponent: if zero {
                0
            } else {
                exponent + length(digits) - length(significant)
            },
            notation,
            spelling: None,
        }
    }

    /// Orders sizes: by the place of the first digit, then digit by digit.
    fn size(&self) -> (Option<i64>, &str) {
        (
            (!self.digits.is_empty()).then(|| self.exponent + length(&self.digits)),
            &self.digits,
        )
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        if text.is_empty() {
            return Err(QuantityError::Malformed);
        }
        let (whole, rest) = split_digits(text.strip_prefix(['+', '-']).unwrap_or(text));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        let (notation, power) = read_suffix(suffix)?;
        if length(whole) + length(fraction) > MAX_DIGITS {
            return Err(QuantityError::Overflow);
        }

        let whole = match whole.trim_start_matches('0') {
            "" => "0",
            trimmed => trimmed,
        };
        let written = format!("{whole}{fraction}");
        let (digits, exponent) = match notation {
            Notation::Binary => (
                multiply_add(&written, 1 << (10 * power), 0),
                -length(fraction),
            ),
            _ => (written.clone(), power - length(fraction)),
        };
        let mut quantity = Self::new(text.starts_with('-'), &digits, exponent, notation);
        quantity.round_up(NANO);
        if quantity.size().0 > Some(MAX_DIGITS) {
            return Err(QuantityError::Overflow);
        }
        if notation == Notation::Binary
            && quantity.nanos().abs() > i128::from(i64::MAX) * NANOS_PER_UNIT
        {
            return Ok(Self::new(
                quantity.negative,
                &i64::MAX.to_string(),
                0,
                notation,
            ));
        }

        let kept_as_sent = match notation {
            Notation::Binary => {
                fraction.is_empty()
                    && length(whole) + 3 * power < 15
                    && whole.parse::<u64>().is_ok_and(|number| number % 8 != 0)
            }
            _ => {
                written.len() <= 18
                    && exponent >= NANO
                    && exponent % 3 == 0
                    && !written.ends_with("000")
                    && whole != "0"
            }
        };
        quantity.spelling = kept_as_sent.then(|| text.to_owned());
        Ok(quantity)
    }
}

/// The notation, and the power of its base: ten, or 1024.
fn read_suffix(suffix: &str) -> Result<(Notation, i64), QuantityError> {
    let place = |suffixes: &[&str]| {
        (0..)
            .zip(suffixes)
            .find_map(|(place, known)| (*known == suffix).then_some(place))
    };
    if let Some(place) = place(&DECIMAL_SUFFIXES) {
        return Ok((Notation::Decimal, NANO + 3 * place));
    }
    if let Some(place) = place(&BINARY_SUFFIXES) {
        return Ok((Notation::Binary, place));
    }
    use std::num::IntErrorKind::{NegOverflow, PosOverflow};
    match suffix
        .strip_prefix(['e', 'E'])
        .ok_or(QuantityError::Malformed)?
        .parse::<i32>()
    {
        Ok(power) => Ok((Notation::Exponent, power.into())),
        Err(error) if matches!(error.kind(), PosOverflow | NegOverflow) => {
            Err(QuantityError::Overflow)
        }
        Err(_) => Err(QuantityError::Malformed),
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

fn length(digits: &str) -> i64 {
    digits.len().try_into().unwrap_or(i32::MAX.into())
}

/// `digits × factor + addend`, in decimal.
fn multiply_add(digits: &str, factor: u128, addend: u128) -> String {
    let mut carry = addend;
    let mut low_digits = Vec::new();
    for digit in digits.bytes().rev() {
        carry += u128::from(digit - b'0') * factor;
        low_digits.push(char::from(b'0' + (carry % 10) as u8));
        carry /= 10;
    }
    carry
        .to_string()
        .chars()
        .chain(low_digits.into_iter().rev())
        .collect()
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(spelling) = &self.spelling {
            return f.write_str(spelling);
        }
        if self.digits.is_empty() {
            return f.write_str("0");
        }
        let units = self.nanos() / NANOS_PER_UNIT;
        if self.notation == Notation::Binary && self.is_whole() && units.abs() >= 1024 {
            let place = units.trailing_zeros() / 10;
            let suffix = BINARY_SUFFIXES.get(place as usize).ok_or(fmt::Error)?;
            return write!(f, "{}{suffix}", units >> (10 * place));
        }
        let padding = self.exponent.rem_euclid(3);
        let exponent = self.exponent - padding;
        let sign = if self.negative { "-" } else { "" };
        write!(f, "{sign}{}{}", self.digits, "0".repeat(padding as usize))?;
        match DECIMAL_SUFFIXES.get(((exponent - NANO) / 3) as usize) {
            Some(suffix) if self.notation != Notation::Exponent || exponent == 0 => {
                f.write_str(suffix)
            }
            _ => write!(f, "e{exponent}"),
        }
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self.negative, other.negative) {
            (false, false) => self.size().cmp(&other.size()),
            (true, true) => other.size().cmp(&self.size()),
            (own, theirs) => theirs.cmp(&own),
        }
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Quantity {}

impl Hash for Quantity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.negative, self.size()).hash(state);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn quantity(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn prints_as_the_server_stores() {
        for (sent, stored) in [
            ("1000m", "1"),
            ("0.5", "500m"),
            ("1024Mi", "1Gi"),
            ("1.5Gi", "1536Mi"),
            ("0.1Ki", "102400m"),
            ("1.234", "1.234"),
            ("1e4", "10e3"),
            ("-0", "0"),
            ("1e-20", "1e-9"),
            ("99Ei", "9223372036854775807"),
        ] {
            assert_eq!(quantity(sent).to_string(), stored, "{sent}");
        }
    }

    #[test]
    fn orders_by_value() {
        let rising = [
            "-1Gi", "-1", "0", "1n", "999m", "1", "1k", "1Ki", "1e30", "2e30", "1e900",
        ];
        assert!(
            rising
                .map(quantity)
                .windows(2)
                .all(|pair| pair[0] < pair[1])
        );
        assert_eq!(quantity("1Gi"), quantity("1073741824"));
    }

    #[test]
    fn refuses_what_is_not_a_quantity() {
        for text in ["", "1 Gi", "1GB", "1K", "1e", "1.2.3", "--1", "１"] {
            assert_eq!(
                text.parse::<Quantity>(),
                Err(QuantityError::Malformed),
                "{text}"
            );
        }
        for text in ["1e2147483647", "1e99999999999999999999", &"9".repeat(2000)] {
            assert_eq!(
                text.parse::<Quantity>(),
                Err(QuantityError::Overflow),
                "{text}"
            );
        }
    }

    proptest! {
        #[test]
        fn printing_keeps_the_value(text in "[-+]?[0-9]{0,24}(\\.[0-9]{0,12})?([numkMGTPE]|[KMGTPE]i|e-?[0-9]{1,2})") {
            let parsed = quantity(&text);
            let reparsed = quantity(&parsed.to_string());
            prop_assert_eq!(reparsed.to_string(), parsed.to_string());
            prop_assert_eq!(reparsed, parsed);
        }

        #[test]
        fn any_text_is_refused_or_prints_as_what_it_means(text in "([-+. eEimKé]|0|1|9{9}|e-?9{1,20}){0,7}") {
            if let Ok(parsed) = text.parse::<Quantity>() {
                prop_assert_eq!(quantity(&parsed.to_string()), parsed);
            }
        }

        #[test]
        fn order_agrees_with_integers(left: i32, right: i32) {
            let order = quantity(&format!("{left}Ki")).cmp(&quantity(&format!("{right}k")));
            prop_assert_eq!(order, (i64::from(left) * 1024).cmp(&(i64::from(right) * 1000)));
        }
    }
}
