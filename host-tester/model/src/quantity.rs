//! Kubernetes' quantities, in billionths.

use serde_json::Value;

/// Zero for whatever is no quantity.
pub fn amount(quantity: &Value) -> i128 {
    quantity.as_str().map_or_else(|| parse(&quantity.to_string()), parse)
}

/// The same for its text.
pub fn parse(quantity: &str) -> i128 {
    let number_length = quantity.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(quantity.len());
    let (number, suffix) = quantity.split_at(number_length);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let position = |suffixes: &[&str]| suffixes.iter().position(|it| *it == suffix).map(|at| at as u32);
    let decimal = position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]).map(|at| 1000_i128.pow(at));
    let binary = position(&["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]).map(|at| 1_000_000_000 << (10 * at));
    let exponent =
        || 10_i128.checked_pow(suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.checked_add(9)?.try_into().ok()?);
    let digits = format!("{whole}{fraction}").parse::<i128>().unwrap_or(0);
    digits.saturating_mul(decimal.or(binary).or_else(exponent).unwrap_or(0))
        / 10_i128.saturating_pow(fraction.len() as u32)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_spelling_of_an_amount_is_the_same() {
        for (a, b) in [(json!("1.5Ki"), json!(1536)), (json!("500m"), json!(0.5)), (json!("2e3"), json!("2k"))] {
            assert_eq!((amount(&a), amount(&a) > 0), (amount(&b), true), "{a} and {b}");
        }
        assert_eq!([json!("many"), json!(null), json!("0")].each_ref().map(amount), [0; 3]);
    }
}
