//! Markdown tables, printed as they are measured.

/// Prints the head of a table. All columns but the first hold numbers.
pub fn head(titles: &[&str]) {
    println!("| {} |", titles.join(" | "));
    println!("|---|{}", "--:|".repeat(titles.len() - 1));
}

pub fn row(name: &str, cells: &[String]) {
    println!("| {name} | {} |", cells.join(" | "));
}

/// A time in seconds, to three digits in the unit that suits it.
pub fn time(seconds: f64) -> String {
    let units = [("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)];
    let fitting = units.into_iter().find(|unit| seconds >= unit.1);
    let (name, unit) = fitting.unwrap_or(("ns", 1e-9));
    format!("{} {name}", number(seconds / unit))
}

/// A number to about three digits.
pub fn number(value: f64) -> String {
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$}")
}
