//! Operators on NHWC images, which the driver takes only as WHCN. Like LiteRT, they work on the
//! stored numbers.

use vx_backend::{Op, PoolType, ResizeType, ops};

use super::Node;
use crate::Result;
use crate::builder::Builder;
use crate::layout::Layout;
use crate::value::{Value, amount};

fn apply(b: &mut Builder, op: impl Into<Op>, images: &Value) -> Result<Value> {
    b.apply(op, &[images], &Layout::whcn(), &images.encoding)
}

pub fn pool(b: &mut Builder, node: &Node, pool_type: PoolType) -> Result<Value> {
    let size = |field| node.positive(field, 0, "filter size");
    let op = ops::Pool2d {
        pool_type,
        padding: node.padding()?,
        ksize: [size(3)?, size(4)?],
        stride: node.strides()?,
        ..Default::default()
    };
    let pooled = apply(b, op, node.input(0)?)?;
    let pooled = b.cast(&pooled, node.output())?;
    node.activate(b, 5, pooled)
}

pub fn resize(b: &mut Builder, node: &Node, resize_type: ResizeType) -> Result<Value> {
    let (input, [height, width]) = (node.input(0)?, node.input(1)?.exactly("size")?);
    let size = [amount(height, "size")?, amount(width, "size")?];
    if input.sizes::<4>()?[1..3] == size {
        return Ok(input.clone());
    }
    // The options of RESIZE_BILINEAR start with two that are out of use.
    let field = if resize_type == ResizeType::Bilinear {
        2
    } else {
        0
    };
    let op = ops::Resize {
        resize_type,
        align_corners: node.options.flag(field)?,
        half_pixel_centers: node.options.flag(field + 1)?,
        target_height: height as i32,
        target_width: width as i32,
        ..Default::default()
    };
    apply(b, op, input)
}

pub fn local_response_normalization(b: &mut Builder, node: &Node) -> Result<Value> {
    let radius = amount(node.options.get::<i32>(0)?.into(), "radius")?;
    let op = ops::LocalResponseNormalization {
        size: 2 * radius as u32 + 1,
        bias: node.options.get(1)?,
        alpha: node.options.get(2)?,
        beta: node.options.get(3)?,
        axis: 2,
    };
    apply(b, op, node.input(0)?)
}

pub fn space_to_depth(b: &mut Builder, node: &Node) -> Result<Value> {
    let op = ops::SpaceToDepth {
        block_size: vec![node.positive(0, 0, "block size")? as i32; 2],
        ..Default::default()
    };
    apply(b, op, node.input(0)?)
}

pub fn depth_to_space(b: &mut Builder, node: &Node) -> Result<Value> {
    let op = ops::DepthToSpace {
        block_size: node.positive(0, 0, "block size")? as i32,
        ..Default::default()
    };
    apply(b, op, node.input(0)?)
}

pub fn space_to_batch(b: &mut Builder, node: &Node) -> Result<Value> {
    shuffle_batch(b, node, |block_size, pad| {
        Op::from(ops::Space2Batch {
            block_size,
            pad,
            ..Default::default()
        })
    })
}

pub fn batch_to_space(b: &mut Builder, node: &Node) -> Result<Value> {
    shuffle_batch(b, node, |block_size, crop| {
        Op::from(ops::Batch2Space {
            block_size,
            crop,
            ..Default::default()
        })
    })
}

/// `op` takes the block and the margins, with the width first. Sequences are images of one row.
fn shuffle_batch(b: &mut Builder, node: &Node, op: fn(Vec<i32>, Vec<i32>) -> Op) -> Result<Value> {
    let input = node.input(0)?;
    let block = node.input(1)?.amounts("block shape")?;
    let margins = node.input(2)?.amounts("margins")?;
    let op = |block: [usize; 2], margins: [usize; 4]| {
        let signed = |amounts: &[usize]| amounts.iter().map(|&amount| amount as i32).collect();
        op(signed(&block), signed(&margins))
    };
    match (&input.shape[..], &block[..], &margins[..]) {
        ([_, _, _, _], &[height, width], &[top, bottom, left, right]) => {
            apply(b, op([width, height], [left, right, top, bottom]), input)
        }
        (&[batch, len, channels], &[width], &[left, right]) => {
            let row = b.reshape(input, &[batch, 1, len, channels])?;
            let row = apply(b, op([width, 1], [left, right, 0, 0]), &row)?;
            b.reshape(&row, &[row.shape[0], row.shape[2], channels])
        }
        _ => Err(invalid!(
            "its block shape {block:?} and margins {margins:?} do not fit {input}"
        )),
    }
}
