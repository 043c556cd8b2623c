//! The exponential, the logarithm and their relatives, to a relative error of 1e-13, or of
//! 1e-12 for a power.
//!
//! They use only operations whose results IEEE 754 defines, without branches: so they give the same
//! bits on every machine, and a loop over them becomes vector code.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E};

/// Added to a number of magnitude below 2^51, it leaves the nearest integer in the low bits.
pub(crate) const ROUNDER: f64 = (3u64 << 51) as f64;
/// The bits of the fraction of an `f64`.
const FRACTION: u32 = f64::MANTISSA_DIGITS - 1;

/// `e^x`.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    let (power, rest) = split_exponential(x.clamp(-746.0, 710.0));
    // Two factors reach results that overflow or are subnormal.
    let half = power.mul_add(0.5, ROUNDER) - ROUNDER;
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
    const ODD: [f64; 10] = {
        let (mut terms, mut n) = ([0.0; 10], 0);
        while n < terms.len() {
            (terms[n], n) = (2.0 / (2 * n + 1) as f64, n + 1);
        }
        terms
    };
    let logarithm = s.mul_add(series(s * s, ODD), power * LN_2);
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

/// `base` to the power of `exponent`, with C's special cases. Results in the range of an `f32` are
/// exact if 40 bits hold them.
#[inline(always)]
pub fn pow(base: f64, exponent: f64) -> f64 {
    /// The low bits, which hold only error.
    const NOISE: u64 = (1 << 12) - 1;
    let rough = exp(exponent * ln(base.abs()));
    let size = f64::from_bits(rough.to_bits().wrapping_add(NOISE / 2) & !NOISE);
    let size = if (exponent == 0.0) | (base.abs() == 1.0) & !exponent.is_nan() | (base == 1.0) {
        1.0
    } else {
        size
    };
    let is_whole = exponent.floor() == exponent;
    let is_odd = is_whole & ((exponent * 0.5).floor() != exponent * 0.5);
    let result = if is_odd { size.copysign(base) } else { size };
    if (base < 0.0) & base.is_finite() & !is_whole {
        f64::NAN
    } else {
        result
    }
}

/// The inverse hyperbolic tangent.
#[inline(always)]
pub fn atanh(x: f64) -> f64 {
    let size = 0.5 * ln_1p(2.0 * x.abs() / (1.0 - x.abs()));
    let size = if x.abs() == 1.0 { f64::INFINITY } else { size };
    if x.abs() > 1.0 {
        f64::NAN
    } else {
        size.copysign(x)
    }
}

/// The inverse hyperbolic cosine, of a number whose square is finite, or of infinity.
#[inline(always)]
pub fn acosh(x: f64) -> f64 {
    let result = ln_1p((x - 1.0) + ((x - 1.0) * (x + 1.0)).sqrt());
    let result = if x == f64::INFINITY { x } else { result };
    if x < 1.0 { f64::NAN } else { result }
}

/// The Gauss error function.
#[inline(always)]
pub fn erf(x: f64) -> f64 {
    /// Those of `(-x^2)^n / n! / (2n + 1)`, times `2 / sqrt(pi)`.
    const TAYLOR: [f64; 10] = {
        let (mut terms, mut factor, mut n) = ([0.0; 10], FRAC_2_SQRT_PI, 0);
        while n < terms.len() {
            (terms[n], n) = (factor / (2 * n + 1) as f64, n + 1);
            factor /= -(n as f64);
        }
        terms
    };
    let (near, far) = (x * series(x * x, TAYLOR), (1.0 - erfc(x.abs())).copysign(x));
    if x.abs() < 0.5 { near } else { far }
}

/// `1 - erf(x)`, without losing digits far above zero.
#[inline(always)]
pub fn erfc(x: f64) -> f64 {
    /// The polynomial in `t = (x - 4) / (x + 4)` that meets `erfc(x) * e^(x^2) * (x + 4)` at the
    /// 20 Chebyshev points of `t` between `x = 0` and `x = 28`.
    const FIT: [[f64; 10]; 2] = [
        [
            1.0959956610004902,
            -0.9765487290808883,
            0.773208702265478,
            -0.5408538313125607,
            0.33085158786762764,
            -0.17401093726189792,
            0.07638151508005786,
            -0.026370053008886275,
            0.006112054273428142,
            -0.0002809615879113115,
        ],
        [
            -0.00045504662056189107,
            0.00017682592541840063,
            -3.6495132432196215e-06,
            -1.8898834612615494e-05,
            4.70932909972357e-06,
            1.4891246652052173e-06,
            -8.419603187802601e-07,
            -1.3601156377910643e-07,
            1.0082552536311757e-07,
            2.459581999380631e-08,
        ],
    ];
    let size = x.abs().clamp(0.0, 28.0);
    let inverse = 1.0 / (size + 4.0);
    let t = (size - 4.0) * inverse;
    let fifth = (t * t) * (t * t) * t;
    let scaled = series(t, FIT[1]).mul_add(fifth * fifth, series(t, FIT[0]));
    let tail = scaled * inverse * exp(-size * size);
    if x < 0.0 { 2.0 - tail } else { tail }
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
    let power = x.mul_add(LOG2_E, ROUNDER) - ROUNDER;
    let r = power.mul_add(-LN_2_PARTS[1], power.mul_add(-LN_2_PARTS[0], x));
    (power, (r * r).mul_add(series(r, TAYLOR), r))
}

/// The polynomial with these coefficients, lowest first, in an order with short dependencies.
#[inline(always)]
fn series(x: f64, c: [f64; 10]) -> f64 {
    let square = x * x;
    let fourth = square * square;
    let low = c[3].mul_add(x, c[2]).mul_add(square, c[1].mul_add(x, c[0]));
    let middle = c[7].mul_add(x, c[6]).mul_add(square, c[5].mul_add(x, c[4]));
    let high = c[9].mul_add(x, c[8]);
    high.mul_add(fourth, middle).mul_add(fourth, low)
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
        let functions: [(&str, Function, Function); 9] = [
            ("erf", erf, libm::erf),
            ("erfc", erfc, libm::erfc),
            ("atanh", atanh, libm::atanh),
            ("acosh", acosh, |x| {
                if x < 1.0 { f64::NAN } else { libm::acosh(x) }
            }),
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
    fn powers_follow_libm_in_the_range_of_floats() {
        let sizes = [
            0.0,
            1e-30,
            0.3,
            0.5,
            1.0,
            1.000_001,
            1.5,
            2.0,
            3.0,
            7.3,
            19.0,
            1e6,
            1e20,
            f64::INFINITY,
            f64::NAN,
        ];
        let numbers = || sizes.into_iter().flat_map(|size| [size, -size]);
        for (base, exponent) in
            numbers().flat_map(|base| numbers().map(move |exponent| (base, exponent)))
        {
            let (found, expected) = (pow(base, exponent), libm::pow(base, exponent));
            let is_same = match (expected as f32).is_normal() {
                true => (found / expected - 1.0).abs() < 1e-12,
                false if expected.is_nan() => found.is_nan(),
                false => (found as f32).to_bits() == (expected as f32).to_bits(),
            };
            assert!(
                is_same,
                "pow({base}, {exponent}) is {found}, not {expected}"
            );
        }
    }

    #[test]
    fn short_powers_are_exact() {
        for base in 1..1000u64 {
            for exponent in 0..=(1u64 << 40).ilog(base.max(2)) {
                let (power, tiny) = (base.pow(exponent) as f64, 1.0 / 8.0f64);
                assert_eq!(pow(base as f64, exponent.into()), power);
                assert_eq!(
                    pow(base as f64 * tiny, exponent.into()),
                    power * tiny.powi(exponent as i32)
                );
            }
            assert_eq!(pow((base * base) as f64, 0.5), base as f64);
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
