//! Words for reports.

use std::fmt::Display;

/// `1 run`, `2 runs`.
pub fn count<N: Display + PartialEq + From<u8>>(number: N, noun: &str) -> String {
    let ending = if number == N::from(1) { "" } else { "s" };
    format!("{number} {noun}{ending}")
}

/// `text` with its control characters escaped, but for line ends, so that text from a trace
/// cannot steer a terminal.
pub fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    for letter in text.chars() {
        let reorders = matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        match letter != '\n' && (letter.is_control() || reorders) {
            true => printable.extend(letter.escape_default()),
            false => printable.push(letter),
        }
    }
    printable
}

/// A device, with its driver and chip: `npu (ovxlib 1.1.88, VIP9000NANOS_PID0XC5)`.
pub fn device(identity: &vx_backend::device::Identity) -> String {
    let facts = [&identity.driver, &identity.chip].map(|fact| fact.escape_debug().to_string());
    let facts: Vec<_> = facts.into_iter().filter(|fact| !fact.is_empty()).collect();
    format!("{} ({})", identity.device.escape_debug(), facts.join(", "))
}

/// [`printable`] text that has no line ends either.
pub fn one_line(text: impl Display) -> String {
    printable(&text.to_string()).replace('\n', "\\n")
}
