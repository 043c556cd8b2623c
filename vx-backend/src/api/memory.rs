//! Memory of the application's that a tensor can lie over.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use memmap2::MmapOptions;

use crate::{Buffer, Element, Result};

/// A buffer that the application shares with tensors. Clones are handles to the same bytes.
///
/// ```
/// # use vx_backend::SharedBuffer;
/// # use vx_backend::{Context, DataType, TensorAttribute::*, TensorSpec, ops};
/// # let graph = Context::on("cpu")?.create_graph();
/// let spec = |attribute| TensorSpec::new(DataType::Int8, [2], attribute);
/// let (frame, result) = (SharedBuffer::zeroed(2)?, SharedBuffer::zeroed(2)?);
/// let input = graph.create_io_tensor(&spec(Input), &frame)?;
/// let output = graph.create_io_tensor(&spec(Output), &result)?;
/// graph.create_operation(ops::Neg).bind(&[&input], &[&output])?;
///
/// frame.with(|values: &mut [i8]| values[1] = 3);
/// graph.run()?;
/// assert_eq!(result.to_vec::<i8>(), [0, -3]);
/// # Ok::<(), vx_backend::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct SharedBuffer(Arc<Mutex<Buffer>>);

/// A DMA buffer, or any other file descriptor that can be mapped, such as a memfd.
#[derive(Clone, Debug)]
pub struct DmaBufferDesc(Arc<File>);

/// What is under a tensor. The tensor has its first bytes.
#[derive(Clone, Debug)]
pub(super) enum Memory {
    Shared(SharedBuffer),
    Dma(DmaBufferDesc),
}

impl SharedBuffer {
    /// A buffer of `size` zero bytes.
    pub fn zeroed(size: usize) -> Result<Self> {
        Ok(Self(Arc::new(Mutex::new(Buffer::zeroed(size)?))))
    }

    /// A buffer that starts as a copy of `data`.
    pub fn copy_of<T: Element>(data: &[T]) -> Result<Self> {
        let buffer = Buffer::copy_of(bytemuck::cast_slice(data))?;
        Ok(Self(Arc::new(Mutex::new(buffer))))
    }

    /// Lends the elements to `visit`, which must not use this buffer or a graph that shares it.
    pub fn with<T: Element, R>(&self, visit: impl FnOnce(&mut [T]) -> R) -> R {
        let mut bytes = self.lock();
        let whole = bytes.len() - bytes.len() % size_of::<T>();
        visit(bytemuck::cast_slice_mut(&mut bytes[..whole]))
    }

    /// A copy of the elements.
    pub fn to_vec<T: Element>(&self) -> Vec<T> {
        self.with(|elements| elements.to_vec())
    }

    fn lock(&self) -> MutexGuard<'_, Buffer> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl DmaBufferDesc {
    /// Takes over a descriptor. Pass a duplicate to keep using it.
    pub fn new(descriptor: impl Into<OwnedFd>) -> Self {
        Self(Arc::new(descriptor.into().into()))
    }

    fn options(&self, size: usize) -> Result<MmapOptions> {
        check_size(self.0.metadata().map_err(unmappable)?.len(), size)?;
        let mut options = MmapOptions::new();
        options.len(size);
        Ok(options)
    }
}

impl Memory {
    /// Lends the first `size` bytes to `visit`.
    pub(super) fn read<R>(&self, size: usize, visit: impl FnOnce(&[u8]) -> R) -> Result<R> {
        match self {
            Self::Shared(buffer) => {
                let bytes = buffer.lock();
                check_size(bytes.len() as u64, size)?;
                Ok(visit(&bytes[..size]))
            }
            Self::Dma(buffer) => {
                // SAFETY: a DMA buffer can only be mapped, not read. The file is long enough, the
                // mapping lasts for one copy, and any bytes that a device leaves there are valid.
                let bytes = unsafe { buffer.options(size)?.map(&*buffer.0) };
                Ok(visit(&bytes.map_err(unmappable)?))
            }
        }
    }

    /// Makes it start with `data`. Memory that does is left alone, so an input can be read-only.
    pub(super) fn write(&self, data: &[u8]) -> Result<()> {
        if self.read(data.len(), |bytes| bytes == data)? {
            return Ok(());
        }
        match self {
            Self::Shared(buffer) => buffer.lock()[..data.len()].copy_from_slice(data),
            Self::Dma(buffer) => {
                // SAFETY: as for reading.
                let bytes = unsafe { buffer.options(data.len())?.map_mut(&*buffer.0) };
                bytes.map_err(unmappable)?.copy_from_slice(data);
            }
        }
        Ok(())
    }
}

fn check_size(size: u64, needed: usize) -> Result<()> {
    ensure!(
        size >= needed as u64,
        "the buffer has {size} bytes, and the tensor needs {needed}"
    );
    Ok(())
}

fn unmappable(cause: std::io::Error) -> crate::Error {
    error!(Unavailable, "the DMA buffer cannot be mapped: {cause}")
}
