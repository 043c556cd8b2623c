//! The exponential, the logarithm and their relatives, to a relative error of 1e-13.
//!
//! They use only the four basic operations, without branches: so they give the same bits on every
//! machine, and a loop over them becomes vector code.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

/// Added to a number of magnitude below 2^51, it leaves the nearest integer in the low bits.
pub(crate) const ROUNDER: f64 = (3u64 << 51) as f64;
/// The bits of the fraction of an `f64`.
const FRACTION: u32 = f64::MANTISSA_DIGITS - 1;

/// `e^x`.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    let (power, rest) = split_exponential(x.clamp(-746.0, 710.0));
    // Two factors reach results that overflow or are subnormal.
    let half = (power * 0.5 + ROUNDER) - ROUNDER;
    (rest + 1.0) * two_to(half) * two_to(power - half)
}

/// `e^x - 1`, without losing digits near zero. It stops growing at `x = 709`.
#[inline(always)]
pub fn exp_m1(x: f64) -> f64 {
    let (power, rest) = split_exponential(x.clamp(-40.0, 709.0));
    two_to(power) * rest + (two_to(power) - 1.0)
}

/// The hyperbolic tangent.
#[inline(always)]
pub fn tanh(x: f64) -> f64 {
    let less_one = exp_m1(-2.0 * x.abs());
    (less_one / (less_one + 2.0)).copysign(x)
}

/// `1 / (1 + e^-x)`.
#[inline(always)]
pub fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + exp(-x))
}

/// The natural logarithm of a number that is not subnormal, as no value of a tensor is in `f64`.
#[inline(always)]
pub fn ln(x: f64) -> f64 {
    // x is 2^power times a factor between the roots of 1/2 and of 2.
    let least = FRAC_1_SQRT_2.to_bits();
    let shifted = x.to_bits().wrapping_add(1f64.to_bits() - least);
    let power = f64::from_bits(ROUNDER.to_bits() | shifted >> FRACTION) - (ROUNDER + 1023.0);
    let factor = f64::from_bits(least + (shifted & ((1 << FRACTION) - 1)));
    // ln(factor) = 2 atanh(s) = 2 (s + s^3 / 3 + s^5 / 5 + ...)
    let s = (factor - 1.0) / (factor + 1.0);
    let odd = |n: u8| 2.0 / f64::from(2 * n + 1);
    let logarithm = power * LN_2
        + s * series(
            s * s,
            [
                odd(0),
                odd(1),
                odd(2),
                odd(3),
                odd(4),
                odd(5),
                odd(6),
                odd(7),
                odd(8),
                odd(9),
            ],
        );
    let of_others = if x < 0.0 { f64::NAN } else { x };
    let of_others = if x == 0.0 {
        f64::NEG_INFINITY
    } else {
        of_others
    };
    if x > 0.0 && x < f64::INFINITY {
        logarithm
    } else {
        of_others
    }
}

/// `ln(1 + x)` for a finite `x` above -1, without losing digits near zero.
#[inline(always)]
pub fn ln_1p(x: f64) -> f64 {
    let sum = 1.0 + x;
    ln(sum) + (x - (sum - 1.0)) / sum
}

/// `e^x` as `2^power * (1 + rest)`, with a whole `power`.
#[inline(always)]
fn split_exponential(x: f64) -> (f64, f64) {
    /// The leading bits of ln 2, whose multiples are exact, and what they lack.
    const LN_2_PARTS: [f64; 2] = [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10];
    /// 1 / 2!, 1 / 3!, and so on.
    const TAYLOR: [f64; 10] = {
        let (mut terms, mut n) = ([0.5; 10], 1);
        while n < terms.len() {
            terms[n] = terms[n - 1] / (n + 2) as f64;
            n += 1;
        }
        terms
    };
    let power = (x * LOG2_E + ROUNDER) - ROUNDER;
    let r = (x - power * LN_2_PARTS[0]) - power * LN_2_PARTS[1];
    (power, r + r * r * series(r, TAYLOR))
}

/// The polynomial with these coefficients, lowest first, in an order with short dependencies.
#[inline(always)]
fn series(x: f64, c: [f64; 10]) -> f64 {
    let square = x * x;
    let fourth = square * square;
    let low = (c[0] + c[1] * x) + (c[2] + c[3] * x) * square;
    let middle = (c[4] + c[5] * x) + (c[6] + c[7] * x) * square;
    low + (middle + (c[8] + c[9] * x) * fourth) * fourth
}

/// Two to a whole power from -1022 to 1023.
#[inline(always)]
fn two_to(power: f64) -> f64 {
    f64::from_bits((power + (ROUNDER + 1023.0)).to_bits() << FRACTION)
}

#[cfg(test)]
mod tests {
    use super::*;

    type Function = fn(f64) -> f64;

    #[test]
    fn each_follows_libm_on_floats_of_every_magnitude() {
        let functions: [(&str, Function, Function); 5] = [
            ("exp", exp, libm::exp),
            ("exp_m1", exp_m1, |x| {
                libm::expm1(if x > 709.0 { 709.0 } else { x })
            }),
            ("tanh", tanh, libm::tanh),
            ("ln", ln, libm::log),
            (
                "ln_1p",
                |x| ln_1p(x.abs().min(1e30)),
                |x| libm::log1p(x.abs().min(1e30)),
            ),
        ];
        let odd = [
            0.0,
            -0.0,
            1.0,
            709.7,
            709.8,
            -745.0,
            -746.0,
            f32::INFINITY,
            f32::NEG_INFINITY,
        ];
        let spread = (0..=u32::MAX).step_by(21_001).map(f32::from_bits);
        for x in spread.chain(odd).map(f64::from) {
            for (name, function, reference) in functions {
                let (found, expected) = (function(x), reference(x));
                let allowed = 1e-13 * expected.abs().clamp(f64::MIN_POSITIVE, f64::MAX);
                let is_close = (found - expected).abs() <= allowed || found == expected;
                assert!(
                    is_close || found.is_nan() && expected.is_nan(),
                    "{name}({x}) is {found}, not {expected}"
                );
            }
        }
    }

    #[test]
    fn simple_results_are_exact() {
        assert_eq!(
            [exp(0.0), ln(1.0), sigmoid(0.0), tanh(30.0)],
            [1.0, 0.0, 0.5, 1.0]
        );
        assert!(tanh(-0.0).is_sign_negative());
    }
}
