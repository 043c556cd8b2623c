//! What a tensor is declared to be: [`TensorSpec`] and [`Quantization`].

use std::fmt;

use vxtrace_tracer::Traceable;

use crate::{DataType, QuantType, Result, TensorAttribute};

/// The most dimensions that the driver takes.
pub(crate) const RANK_LIMIT: usize = 8;
/// TIM-VX counts a tensor's bytes in 32 bits.
const BYTE_LIMIT: u64 = u32::MAX as u64;

/// How a tensor's integers stand for real values. The default is not quantized.
///
/// ```
/// use vx_backend::Quantization;
///
/// let of_weights = Quantization::per_channel(3, vec![0.5, 0.25]);
/// assert_eq!((of_weights.scale(1), of_weights.zero_point(1)), (0.25, 0));
/// assert_eq!(Quantization::dynamic_fixed_point(3).scale(0), 0.125);
/// # Ok::<(), vx_backend::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Traceable)]
#[traced(namespace = "tim::vx", normalize = Self::tell_versions_apart)]
#[traced(new(), new(kind, [scales], [zero_points]), new(kind, fl))]
#[traced(new(kind, channel_dim, scales, zero_points))]
pub struct Quantization {
    /// The scheme, which says which of the other fields count.
    #[traced(setter = "SetType")]
    pub kind: QuantType,
    /// The dimension along which the scales vary.
    #[traced(default = -1)]
    pub channel_dim: i32,
    /// The real value of one step, for the tensor or for each channel.
    pub scales: Vec<f32>,
    /// The integer that stands for zero, for the tensor or for each channel.
    pub zero_points: Vec<i32>,
    /// The number of fractional bits.
    pub fl: i8,
}

impl Quantization {
    /// `scale * (q - zero_point)`.
    pub fn asymmetric(scale: f32, zero_point: i32) -> Self {
        Self {
            kind: QuantType::Asymmetric,
            scales: vec![scale],
            zero_points: vec![zero_point],
            ..Self::default()
        }
    }

    /// `scales[c] * q`, where `c` is the index along `channel_dim`.
    pub fn per_channel(channel_dim: i32, scales: Vec<f32>) -> Self {
        let zero_points = vec![0; scales.len()];
        Self {
            kind: QuantType::SymmetricPerChannel,
            channel_dim,
            scales,
            zero_points,
            fl: 0,
        }
    }

    /// `q / 2^fl`.
    pub fn dynamic_fixed_point(fl: i8) -> Self {
        Self {
            kind: QuantType::DynamicFixedPoint,
            fl,
            ..Self::default()
        }
    }

    /// Whether the scale differs between channels.
    pub fn is_per_channel(&self) -> bool {
        matches!(
            self.kind,
            QuantType::SymmetricPerChannel | QuantType::AsymmetricPerChannel
        ) && self.scales.len() > 1
    }

    /// The real value of one step in a channel. It is 1 without quantization.
    pub fn scale(&self, channel: usize) -> f32 {
        match self.kind {
            QuantType::None => 1.0,
            QuantType::DynamicFixedPoint => libm::ldexpf(1.0, -i32::from(self.fl)),
            _ => self.of_channel(&self.scales, channel).unwrap_or(1.0),
        }
    }

    /// The integer that stands for zero in a channel.
    pub fn zero_point(&self, channel: usize) -> i32 {
        match self.kind {
            QuantType::None | QuantType::DynamicFixedPoint => 0,
            _ => self.of_channel(&self.zero_points, channel).unwrap_or(0),
        }
    }

    fn of_channel<T: Copy>(&self, values: &[T], channel: usize) -> Option<T> {
        values
            .get(channel)
            .filter(|_| self.is_per_channel())
            .or(values.first())
            .copied()
    }

    /// `(QuantType)3` is dynamic fixed point up to TIM-VX 1.2.2 and asymmetric per channel after
    /// it. Only the second comes with a channel.
    fn tell_versions_apart(&mut self) {
        if self.kind == QuantType::DynamicFixedPoint
            && self.channel_dim >= 0
            && !self.scales.is_empty()
        {
            self.kind = QuantType::AsymmetricPerChannel;
        }
    }

    /// Checks that it can describe a tensor of this shape.
    pub(crate) fn check(&self, shape: &[u32]) -> Result<()> {
        if matches!(self.kind, QuantType::None | QuantType::DynamicFixedPoint) {
            return Ok(());
        }
        let (scales, zero_points) = (self.scales.len(), self.zero_points.len());
        ensure!(
            scales > 0 && zero_points > 0,
            "its quantization has {scales} scales and {zero_points} zero points"
        );
        if let Some(scale) = self
            .scales
            .iter()
            .find(|scale| !(scale.is_finite() && **scale >= 0.0))
        {
            return Err(error!(
                Invalid,
                "its scale {scale} is negative or not finite"
            ));
        }
        if self.is_per_channel() {
            let dimension = self.channel_dim;
            let channels = usize::try_from(dimension)
                .ok()
                .and_then(|dimension| shape.get(dimension));
            ensure!(
                channels == Some(&(scales as u32)),
                "it has {scales} scales along dimension {dimension}, but its shape is {shape:?}"
            );
            ensure!(
                zero_points == scales || zero_points == 1,
                "it has {scales} scales but {zero_points} zero points"
            );
        }
        Ok(())
    }
}

/// The declaration of a tensor.
///
/// ```
/// use vx_backend::{DataType, Quantization, TensorAttribute, TensorSpec};
///
/// let spec = TensorSpec::new(DataType::Uint8, [2, 2], TensorAttribute::Input)
///     .quantized(Quantization::asymmetric(0.5, 10));
/// assert_eq!((spec.to_string(), spec.byte_size()), ("uint8[2, 2]".into(), 4));
/// assert_eq!(spec.quantize(&[-99.0, 0.0, 1.0, 1.3])?, [0, 10, 12, 13]);
/// # Ok::<(), vx_backend::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Traceable)]
#[traced(namespace = "tim::vx", new(data_type, shape, attribute; quantization), new())]
pub struct TensorSpec {
    /// The type of its elements.
    pub data_type: DataType,
    /// Its dimensions, innermost first. That of a transient tensor is ignored.
    pub shape: Vec<u32>,
    /// Its role.
    pub attribute: TensorAttribute,
    /// What its integers stand for.
    pub quantization: Quantization,
}

impl TensorSpec {
    /// A tensor that is not quantized.
    pub fn new(
        data_type: DataType,
        shape: impl Into<Vec<u32>>,
        attribute: TensorAttribute,
    ) -> Self {
        Self {
            data_type,
            shape: shape.into(),
            attribute,
            quantization: Quantization::default(),
        }
    }

    /// A transient tensor, whose shape is inferred.
    pub fn transient(data_type: DataType) -> Self {
        Self::new(data_type, [], TensorAttribute::Transient)
    }

    /// The same tensor with this quantization.
    pub fn quantized(self, quantization: Quantization) -> Self {
        Self {
            quantization,
            ..self
        }
    }

    /// A transient tensor of the same type and quantization.
    pub fn as_transient_spec(&self) -> Self {
        Self::transient(self.data_type).quantized(self.quantization.clone())
    }

    /// The number of elements.
    pub fn element_count(&self) -> u64 {
        product(&self.shape)
    }

    /// The size of the tensor's data.
    pub fn byte_size(&self) -> u64 {
        let (row, rest) = self.shape.split_first().unwrap_or((&1, &[]));
        (u64::from(*row) * self.data_type.bits() as u64)
            .div_ceil(8)
            .saturating_mul(product(rest))
    }

    /// The size of the tensor's data, if a tensor can be that large.
    pub(crate) fn checked_byte_size(&self) -> Result<usize> {
        let size = self.byte_size();
        ensure!(
            size <= BYTE_LIMIT,
            "{self} is over the limit of {BYTE_LIMIT} bytes for a tensor"
        );
        Ok(size as usize)
    }

    /// Checks that a tensor can be like this.
    pub(crate) fn check(&self) -> Result<()> {
        let shape = &self.shape;
        ensure!(
            self.data_type != DataType::Unknown,
            "its data type is unknown"
        );
        ensure!(
            shape.len() <= RANK_LIMIT,
            "it has {} dimensions, and the limit is {RANK_LIMIT}",
            shape.len()
        );
        ensure!(!shape.contains(&0), "its shape {shape:?} has no elements");
        self.checked_byte_size()?;
        self.quantization.check(shape)
    }
}

fn product(dimensions: &[u32]) -> u64 {
    dimensions
        .iter()
        .fold(1, |product, &size| product.saturating_mul(size.into()))
}

/// The type and shape: `uint8[224, 224, 3, 1]`.
impl fmt::Display for TensorSpec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{:?}", self.data_type, self.shape)
    }
}
