//! Numbers as the elements of C++ arrays: their type names, and their little-endian bytes.

use crate::schema::Type;
use crate::value::Value;

/// The type of a C++ keyword or standard alias, on a 64-bit Linux.
pub fn named(name: &str) -> Option<Type> {
    let (signed, bits) = match name {
        "bool" => return Some(Type::Bool),
        "float" => return Some(Type::F32),
        "double" => return Some(Type::F64),
        "char" | "int8_t" => (true, 8),
        "short" | "int16_t" => (true, 16),
        "int" | "int32_t" | "signed" => (true, 32),
        "long" | "int64_t" | "ssize_t" => (true, 64),
        "uint8_t" => (false, 8),
        "uint16_t" => (false, 16),
        "uint32_t" | "unsigned" => (false, 32),
        "uint64_t" | "size_t" => (false, 64),
        _ => return None,
    };
    Some(Type::Int { signed, bits })
}

/// The bytes of a number of this type, or `None` if it is no number.
pub fn size(ty: Type) -> Option<usize> {
    match ty {
        Type::Bool => Some(1),
        Type::Int { bits, .. } => Some(bits as usize / 8),
        Type::F32 => Some(4),
        Type::F64 => Some(8),
        _ => None,
    }
}

/// What `number` becomes in an integer type, as in a C++ conversion.
pub fn wrap(number: i64, signed: bool, bits: u32) -> i64 {
    let high = number << (64 - bits);
    if signed {
        high >> (64 - bits)
    } else {
        (high.cast_unsigned() >> (64 - bits)).cast_signed()
    }
}

/// The bytes of `numbers`, which are of type `ty`.
pub fn encode(ty: Type, numbers: &[Value]) -> Vec<u8> {
    let bits = |number: &Value| match *number {
        Value::Bool(truth) => truth.into(),
        Value::Int(number) => number.cast_unsigned(),
        Value::F32(number) => number.to_bits().into(),
        Value::F64(number) => number.to_bits(),
        _ => 0,
    };
    let size = size(ty).unwrap_or(0);
    numbers
        .iter()
        .flat_map(|number| bits(number).to_le_bytes().into_iter().take(size))
        .collect()
}

/// The numbers of type `ty` in `bytes`.
pub fn decode(ty: Type, bytes: &[u8]) -> impl Iterator<Item = Value> {
    bytes.chunks_exact(size(ty).unwrap_or(1)).map(move |bytes| {
        let pattern = bytes
            .iter()
            .rev()
            .fold(0, |pattern, &byte| pattern << 8 | u64::from(byte));
        match ty {
            Type::Int { signed, bits } => Value::Int(wrap(pattern.cast_signed(), signed, bits)),
            Type::F32 => Value::F32(f32::from_bits(pattern as u32)),
            Type::F64 => Value::F64(f64::from_bits(pattern)),
            _ => Value::Bool(pattern != 0),
        }
    })
}
