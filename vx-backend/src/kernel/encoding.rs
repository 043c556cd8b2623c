//! Between a tensor's stored elements and the real values that they stand for.

use bytemuck::Pod;
use half::f16;

use super::{Input, Output, TensorInfo};
use crate::DataType;

/// The precision in which a kernel computes. Only `f64` holds every 32-bit integer.
pub trait Real: Pod + Send + Sync + Into<f64> {
    /// The nearest value.
    fn from_f64(value: f64) -> Self;
}

impl Real for f32 {
    fn from_f64(value: f64) -> Self {
        value as f32
    }
}

impl Real for f64 {
    fn from_f64(value: f64) -> Self {
        value
    }
}

/// Evaluates `$integer` with `$T` as the type that stores an integer `$data_type`, or one of the
/// other arms.
macro_rules! by_storage {
    ($data_type:expr, $T:ident => $integer:expr, $($other:pat => $arm:expr),+ $(,)?) => {
        match $data_type {
            $($other => $arm,)+
            DataType::Int8 | DataType::Int4 => { type $T = i8; $integer }
            DataType::Int16 => { type $T = i16; $integer }
            DataType::Uint16 => { type $T = u16; $integer }
            DataType::Int32 => { type $T = i32; $integer }
            DataType::Uint32 => { type $T = u32; $integer }
            DataType::Int64 => { type $T = i64; $integer }
            _ => { type $T = u8; $integer }
        }
    };
}

impl TensorInfo {
    /// The length of the runs of elements that share a scale, and each run's scale and zero point.
    fn runs(&self) -> (usize, impl Iterator<Item = (f64, f64)>) {
        let quantization = &self.quantization;
        let [run, channels, _] = match quantization.is_per_channel() {
            true => self.around(quantization.channel_dim as usize),
            false => [usize::MAX, 1, 1],
        };
        let of_channel = |channel| {
            (
                quantization.scale(channel).into(),
                quantization.zero_point(channel).into(),
            )
        };
        (run, (0..channels).cycle().map(of_channel))
    }
}

impl Input<'_> {
    /// The real value of each element. A true `Bool8` is 1.
    pub fn values<R: Real>(&self) -> Vec<R> {
        by_storage!(
            self.data_type,
            T => self.dequantize(|stored: T| stored as f64),
            DataType::Float32 => self.convert(|stored: f32| R::from_f64(stored.into())),
            DataType::Float16 => self.convert(|stored: f16| R::from_f64(stored.to_f32().into())),
            DataType::Bool8 => self.convert(|stored: u8| R::from_f64(f64::from(stored != 0))),
        )
    }

    /// The real value of each byte, where elements are bytes that share one scale.
    pub(super) fn byte_values(&self) -> [f64; 256] {
        let bytes = &std::array::from_fn::<u8, 256, _>(|byte| byte as u8);
        let values = Input { bytes, ..*self }.values();
        std::array::from_fn(|byte| values[byte])
    }

    /// Each element less its zero point, exactly: indices, or the factors of an integer sum.
    /// Floats are cut towards zero.
    pub fn integers(&self) -> Vec<i64> {
        let mut integers = by_storage!(
            self.data_type,
            T => self.convert::<T, _>(Into::into),
            DataType::Float32 => self.convert(|stored: f32| stored as i64),
            DataType::Float16 => self.convert(|stored: f16| stored.to_f32() as i64),
        );
        let (run, encodings) = self.runs();
        for (run, (_, zero_point)) in integers.chunks_mut(run).zip(encodings) {
            run.iter_mut()
                .for_each(|integer| *integer = integer.saturating_sub(zero_point as i64));
        }
        integers
    }

    fn convert<T: Pod, U>(&self, convert: impl Fn(T) -> U) -> Vec<U> {
        self.elements()
            .iter()
            .map(|&stored| convert(stored))
            .collect()
    }

    fn dequantize<T: Pod, R: Real>(&self, widen: impl Fn(T) -> f64) -> Vec<R> {
        let (elements, (run, encodings)) = (self.elements(), self.runs());
        let mut values = Vec::with_capacity(elements.len());
        for (run, (scale, zero_point)) in elements.chunks(run).zip(encodings) {
            values.extend(
                run.iter()
                    .map(|&stored| R::from_f64((widen(stored) - zero_point) * scale)),
            );
        }
        values
    }
}

impl Output<'_> {
    /// Stores a real value in each element. An integer is `value / scale` rounded half to even,
    /// plus the zero point, clamped to its type. NaN becomes the zero point.
    pub fn store<R: Real>(&mut self, values: &[R]) {
        assert_eq!(
            values.len(),
            self.bytes.len() / self.element_size(),
            "one value for each element"
        );
        if self.wraps || self.truncates {
            return self.store_by_policy(values);
        }
        by_storage!(
            self.data_type,
            T => self.quantize(values, |integer| integer as T),
            DataType::Float32 => self.convert(values, |value| value as f32),
            DataType::Float16 => self.convert(values, |value| f16::from_f32(value as f32)),
            DataType::Bool8 => self.convert(values, |value| u8::from(value != 0.0)),
        );
    }

    /// Stores values under a policy that is not the default. As in the driver, integers are cut
    /// after the zero point is added, and those of 8 bits always downwards.
    fn store_by_policy<R: Real>(&mut self, values: &[R]) {
        let (info, mut plain) = (self.info, self.unscaled());
        (plain.wraps, plain.truncates) = (false, false);
        let mut numbers: Vec<f64> = values.iter().map(|&value| value.into()).collect();
        let (run, encodings) = info.runs();
        for (run, (scale, zero_point)) in numbers.chunks_mut(run).zip(encodings) {
            for number in run {
                let steps = *number / scale;
                *number = match (info.data_type, info.truncates) {
                    (DataType::Float16, true) => truncate_to_f16(*number),
                    (DataType::Float16 | DataType::Float32 | DataType::Bool8, _) => *number,
                    _ if steps.is_nan() => zero_point,
                    (DataType::Int8, true) => steps.floor() + zero_point,
                    (_, true) => (steps + zero_point).trunc(),
                    (_, false) => round_half_even(steps) + zero_point,
                };
                if let Some((least, greatest)) = info.data_type.range()
                    && info.wraps
                    && number.is_finite()
                    && !(least as f64..=greatest as f64).contains(number)
                {
                    let count = greatest as f64 - least as f64 + 1.0;
                    *number = (*number - least as f64).rem_euclid(count) + least as f64;
                }
            }
        }
        let (info, bytes) = (&plain, &mut *self.bytes);
        Output { info, bytes }.store(&numbers);
    }

    /// Takes the values of `input`, which has as many elements.
    pub fn copy_from(&mut self, input: &Input) {
        match self.encodes_like(input) {
            true => self.bytes.copy_from_slice(input.bytes),
            false => self.map_from(input, |value| value),
        }
    }

    /// Stores `function` of each value of `input`, which has as many elements.
    pub fn map_from(&mut self, input: &Input, function: impl Fn(f64) -> f64) {
        let by_channel = input.quantization.is_per_channel() || self.quantization.is_per_channel();
        if [input.data_type, self.data_type] == [DataType::Float32; 2] {
            for (stored, &value) in self.elements_mut().iter_mut().zip(input.elements::<f32>()) {
                *stored = function(value.into()) as f32;
            }
        } else if input.element_size() == 1 && !by_channel && input.bytes.len() > 256 {
            // Bytes have 256 values, so a table gives the same results sooner.
            self.look_up(input.bytes, &input.byte_values().map(function));
        } else {
            let mut values = input.values::<f64>();
            values
                .iter_mut()
                .for_each(|value| *value = function(*value));
            self.store(&values);
        }
    }

    /// Stores `values[key]` for each of `keys`.
    fn look_up(&mut self, keys: &[u8], values: &[f64; 256]) {
        fn copy<T: Pod>(keys: &[u8], table: &[u8], output: &mut Output) {
            let table: &[T] = &bytemuck::cast_slice(table)[..256];
            for (stored, &key) in output.elements_mut().iter_mut().zip(keys) {
                *stored = table[usize::from(key)];
            }
        }
        let (mut aligned, size) = ([0u64; 256], self.element_size());
        let bytes = &mut bytemuck::cast_slice_mut(&mut aligned)[..256 * size];
        let mut table = Output {
            info: self.info,
            bytes,
        };
        table.store(values);
        match size {
            1 => copy::<u8>(keys, table.bytes, self),
            2 => copy::<u16>(keys, table.bytes, self),
            4 => copy::<u32>(keys, table.bytes, self),
            _ => copy::<u64>(keys, table.bytes, self),
        }
    }

    fn convert<R: Real, T: Pod>(&mut self, values: &[R], convert: impl Fn(f64) -> T) {
        for (stored, &value) in self.elements_mut().iter_mut().zip(values) {
            *stored = convert(value.into());
        }
    }

    fn quantize<R: Real, T: Pod>(&mut self, values: &[R], narrow: impl Fn(f64) -> T) {
        let info = self.info;
        let (least, greatest) = info.data_type.range().unwrap_or_default();
        let (run, encodings) = info.runs();
        let runs = self.elements_mut().chunks_mut(run).zip(values.chunks(run));
        for ((elements, values), (scale, zero_point)) in runs.zip(encodings) {
            for (stored, &value) in elements.iter_mut().zip(values) {
                let steps = round_half_even(value.into() / scale);
                let steps = if steps.is_nan() { 0.0 } else { steps };
                *stored = narrow((steps + zero_point).clamp(least as f64, greatest as f64));
            }
        }
    }
}

fn truncate_to_f16(value: f64) -> f64 {
    let nearest = f16::from_f32(value as f32);
    let is_too_far = nearest.to_f64().abs() > value.abs();
    f16::from_bits(nearest.to_bits() - u16::from(is_too_far)).to_f64()
}

/// `f64::round_ties_even` in a form that vectorizes on baseline x86-64, where that is a call.
fn round_half_even(value: f64) -> f64 {
    const NO_FRACTION: f64 = (1u64 << 52) as f64;
    let rounded = ((value.abs() + NO_FRACTION) - NO_FRACTION).copysign(value);
    if value.abs() < NO_FRACTION {
        rounded
    } else {
        value
    }
}

/// Gives each 4-bit element of `packed` a byte of `output`.
pub fn unpack_nibbles(packed: &[u8], output: &mut Output) {
    let (row, signed) = (output.size(0), output.data_type == DataType::Int4);
    for (bytes, packed) in output
        .bytes
        .chunks_mut(row)
        .zip(packed.chunks(row.div_ceil(2)))
    {
        for (place, byte) in bytes.iter_mut().enumerate() {
            let high = packed[place / 2] >> (place % 2 * 4) << 4;
            *byte = if signed {
                (high.cast_signed() >> 4).cast_unsigned()
            } else {
                high >> 4
            };
        }
    }
}

/// Packs the 4-bit elements of `input` two to a byte.
pub(crate) fn pack_nibbles(input: &Input, packed: &mut [u8]) {
    let row = input.size(0);
    let pairs = input.bytes.chunks(row).flat_map(|row| row.chunks(2));
    for (byte, pair) in packed.iter_mut().zip(pairs) {
        *byte = pair[0] & 0xf | pair.get(1).map_or(0, |second| second << 4);
    }
}
