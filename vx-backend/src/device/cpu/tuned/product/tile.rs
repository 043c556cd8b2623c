//! The innermost loops: a few rows of the left matrix times a few vectors of the right one.

use std::ops::Range;

use fearless_simd::{Level, dispatch, prelude::*};

use super::super::vector::{WIDEST, dot, narrow, store};
use super::numbers::{Format, Numbers};

/// The most vectors across a tile. Its columns are as many as a vector has bytes.
const VECTORS: usize = 4;

/// Packed matrices, and what turns their product into results.
#[derive(Clone, Copy)]
pub struct Product<'a> {
    pub numbers: &'a Numbers,
    /// A word for each step of each row.
    pub left: &'a [i32],
    pub right: &'a [i32],
    /// Where the columns of the right matrix start, for each step.
    pub steps: &'a [usize],
    /// The number of rows that share a right matrix, and the distance to the next such matrix.
    pub group: [usize; 2],
    /// What each row adds to its sums.
    pub row_terms: &'a [i32],
    pub channels: Channels<'a>,
}

/// Which way the output channels run.
#[derive(Clone, Copy)]
pub enum Channels<'a> {
    Rows {
        multipliers: &'a [f32],
        /// A left row of the left's zero point, unless that is 0. Its sums are subtracted.
        zeros: Option<&'a [i32]>,
    },
    Columns {
        multipliers: &'a [f32],
        /// What each column adds to its sums.
        terms: &'a [i32],
        /// Whether all multipliers are [`Numbers::narrow`].
        are_narrow: bool,
    },
}

impl Product<'_> {
    /// Writes the results to these columns of `rows`.
    pub fn write(&self, level: Level, rows: &mut [&mut [u8]], columns: Range<usize>) {
        match self.numbers.format {
            Format::Floats => dispatch!(level, simd => self.groups::<_, true>(simd, rows, columns)),
            _ => dispatch!(level, simd => self.groups::<_, false>(simd, rows, columns)),
        }
    }

    #[inline(always)]
    fn groups<S: Simd, const FLOAT: bool>(
        self,
        simd: S,
        rows: &mut [&mut [u8]],
        columns: Range<usize>,
    ) {
        let lanes = S::i32s::LEN;
        for (group, rows) in rows.chunks_mut(self.group[0]).enumerate() {
            let mut start = columns.start;
            while start < columns.end {
                let end = columns.end.min(start + VECTORS * lanes);
                let stripe = Stripe {
                    product: &self,
                    right: &self.right[group * self.group[1] + start - columns.start..],
                    first_row: group * self.group[0],
                    first_column: start - columns.start,
                    columns: start..end,
                };
                match (end - start).div_ceil(lanes) {
                    1 => stripe.write::<S, FLOAT, 1>(simd, rows),
                    2 => stripe.write::<S, FLOAT, 2>(simd, rows),
                    3 => stripe.write::<S, FLOAT, 3>(simd, rows),
                    _ => stripe.write::<S, FLOAT, VECTORS>(simd, rows),
                }
                start = end;
            }
        }
    }
}

/// The tiles that read the same columns of one right matrix.
struct Stripe<'a> {
    product: &'a Product<'a>,
    right: &'a [i32],
    first_row: usize,
    first_column: usize,
    /// Where its results go in each row.
    columns: Range<usize>,
}

impl Stripe<'_> {
    #[inline(always)]
    fn write<S: Simd, const FLOAT: bool, const V: usize>(&self, simd: S, rows: &mut [&mut [u8]]) {
        let zero = S::i32s::splat(simd, 0);
        let mut terms = [zero; V];
        match self.product.channels {
            Channels::Rows {
                zeros: Some(zeros), ..
            } if !FLOAT => {
                let [sums] = self.sums::<S, FLOAT, 1, V>(simd, [zeros], [terms]);
                for vector in 0..V {
                    terms[vector] = zero - sums[vector];
                }
            }
            Channels::Columns { terms: all, .. } => {
                terms = vectors(simd, &all[self.first_column..])
            }
            Channels::Rows { .. } => {}
        }
        // Four rows of sums need 32 vector registers.
        let done = match S::u8s::LEN == WIDEST || cfg!(target_arch = "aarch64") {
            true => self.tiles::<S, FLOAT, 4, V>(simd, terms, rows, 0),
            false => self.tiles::<S, FLOAT, 2, V>(simd, terms, rows, 0),
        };
        self.tiles::<S, FLOAT, 1, V>(simd, terms, rows, done);
    }

    /// Writes `R` rows at a time from `row` on, and returns the first that it left.
    #[inline(always)]
    fn tiles<S: Simd, const FLOAT: bool, const R: usize, const V: usize>(
        &self,
        simd: S,
        terms: [S::i32s; V],
        rows: &mut [&mut [u8]],
        mut row: usize,
    ) -> usize {
        let (product, steps) = (self.product, self.product.steps.len());
        while let Some(targets) = rows[row..].first_chunk_mut::<R>() {
            let first = self.first_row + row;
            let (mut left, mut sums) = ([product.left; R], [[S::i32s::splat(simd, 0); V]; R]);
            let row_terms = &product.row_terms[first..first + R];
            for r in 0..R {
                left[r] = &product.left[(first + r) * steps..];
                for vector in 0..if FLOAT { 0 } else { V } {
                    sums[r][vector] = terms[vector] + row_terms[r];
                }
            }
            let sums = self.sums::<S, FLOAT, R, V>(simd, left, sums);
            // Written out, because the compiler would keep the sums in memory for a loop.
            macro_rules! finish {
                ($($r:literal)+) => {$(
                    if let (Some(&sums), Some(target)) = (sums.get($r), targets.get_mut($r)) {
                        match FLOAT {
                            true => self.add_bias::<S, V>(simd, sums, terms, row_terms[$r], target),
                            false => self.rescale::<S, V>(simd, sums, first + $r, target),
                        }
                    }
                )+};
            }
            finish!(0 1 2 3);
            row += R;
        }
        row
    }

    #[inline(always)]
    fn sums<S: Simd, const FLOAT: bool, const R: usize, const V: usize>(
        &self,
        simd: S,
        mut left: [&[i32]; R],
        mut sums: [[S::i32s; V]; R],
    ) -> [[S::i32s; V]; R] {
        let steps = self.product.steps;
        for row in &mut left {
            *row = &row[..steps.len()];
        }
        let last = self
            .right
            .len()
            .checked_sub(V * S::i32s::LEN)
            .expect("a tile's columns are staged");
        for (step, &start) in steps.iter().enumerate() {
            assert!(start <= last);
            let right: [S::i32s; V] = vectors(simd, &self.right[start..]);
            for r in 0..R {
                let word = S::i32s::splat(simd, left[r][step]);
                for vector in 0..V {
                    let (sum, right) = (sums[r][vector], right[vector]);
                    sums[r][vector] = match FLOAT {
                        true => float::<S>(right)
                            .mul_add_precise(float::<S>(word), float::<S>(sum))
                            .bitcast(),
                        false => dot(simd, sum, right, word),
                    };
                }
            }
        }
        sums
    }

    /// Of the two terms, one is the bias and the other is zero.
    #[inline(always)]
    fn add_bias<S: Simd, const V: usize>(
        &self,
        simd: S,
        sums: [S::i32s; V],
        terms: [S::i32s; V],
        row_term: i32,
        row: &mut [u8],
    ) {
        let target = &mut row[4 * self.columns.start..4 * self.columns.end];
        let (whole, last) = target.split_at_mut((V - 1) * S::u8s::LEN);
        for vector in 0..V {
            let results =
                (float::<S>(sums[vector]) + float::<S>(terms[vector] | row_term)).to_bytes();
            match vector + 1 < V {
                true => results.store_slice(&mut whole[vector * S::u8s::LEN..][..S::u8s::LEN]),
                false => store(simd, results, last),
            }
        }
    }

    #[inline(always)]
    fn rescale<S: Simd, const V: usize>(
        &self,
        simd: S,
        sums: [S::i32s; V],
        row: usize,
        target: &mut [u8],
    ) {
        let numbers = self.product.numbers;
        let (multipliers, are_narrow) = match self.product.channels {
            Channels::Rows { multipliers, .. } => {
                let bits = multipliers[row].to_bits();
                (
                    [S::i32s::splat(simd, bits.cast_signed()); V],
                    numbers.narrow.contains(&bits),
                )
            }
            Channels::Columns {
                multipliers,
                are_narrow,
                ..
            } => (
                vectors(
                    simd,
                    bytemuck::cast_slice(&multipliers[self.first_column..]),
                ),
                are_narrow,
            ),
        };
        let mut factors = [float::<S>(multipliers[0]); V];
        for vector in 0..V {
            factors[vector] = float::<S>(multipliers[vector]);
        }
        let mut steps = [sums[0]; VECTORS];
        steps[..V].copy_from_slice(&numbers.rescale::<S, V>(sums, factors, are_narrow));
        let results = narrow::<S>(steps) ^ (numbers.output.flip ^ 0x80);
        store(simd, results, &mut target[self.columns.clone()]);
    }
}

#[inline(always)]
fn float<S: Simd>(bits: S::i32s) -> S::f32s {
    bits.bitcast()
}

#[inline(always)]
fn vectors<S: Simd, const V: usize>(simd: S, words: &[i32]) -> [S::i32s; V] {
    let (words, lanes) = (&words[..V * S::i32s::LEN], S::i32s::LEN);
    let mut vectors = [S::i32s::splat(simd, 0); V];
    for (number, vector) in vectors.iter_mut().enumerate() {
        *vector = S::i32s::from_slice(simd, &words[number * lanes..][..lanes]);
    }
    vectors
}
