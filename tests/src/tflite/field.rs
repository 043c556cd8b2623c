//! FlatBuffers without a schema.

use flatbuffers::{FlatBufferBuilder, UnionWIPOffset, WIPOffset, field_index_to_field_offset};

/// A field of a table.
#[derive(Clone, Debug, Default)]
pub enum Field {
    /// One that is left out.
    #[default]
    Absent,
    /// An enumeration or a flag.
    Byte(i8),
    /// A number of 32 bits.
    Int(i32),
    /// A real number.
    Float(f32),
    /// A string.
    Text(String),
    /// A vector of bytes.
    Bytes(Vec<u8>),
    /// A vector of numbers of 32 bits.
    Ints(Vec<i32>),
    /// A vector of numbers of 64 bits.
    Longs(Vec<i64>),
    /// A vector of real numbers.
    Floats(Vec<f32>),
    /// A table, with its fields in the order of their declaration.
    Table(Vec<Field>),
    /// A vector of tables.
    Tables(Vec<Field>),
}

impl Field {
    /// The `.tflite` file whose root this table is.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut builder = FlatBufferBuilder::new();
        let root = self.write(&mut builder).expect("the root is a table");
        builder.finish(root, Some("TFL3"));
        builder.finished_data().to_vec()
    }

    /// Writes a field that is kept outside its table.
    fn write(&self, builder: &mut FlatBufferBuilder) -> Option<WIPOffset<UnionWIPOffset>> {
        Some(match self {
            Self::Absent | Self::Byte(_) | Self::Int(_) | Self::Float(_) => return None,
            Self::Text(text) => builder.create_string(text).as_union_value(),
            Self::Bytes(bytes) => builder.create_vector(bytes).as_union_value(),
            Self::Ints(numbers) => builder.create_vector(numbers).as_union_value(),
            Self::Longs(numbers) => builder.create_vector(numbers).as_union_value(),
            Self::Floats(numbers) => builder.create_vector(numbers).as_union_value(),
            Self::Tables(tables) => {
                let tables = Vec::from_iter(tables.iter().filter_map(|table| table.write(builder)));
                builder.create_vector(&tables).as_union_value()
            }
            Self::Table(fields) => {
                let offsets = Vec::from_iter(fields.iter().map(|field| field.write(builder)));
                let start = builder.start_table();
                for ((index, field), offset) in (0..).zip(fields).zip(offsets) {
                    let slot = field_index_to_field_offset(index);
                    match (field, offset) {
                        (&Self::Byte(number), _) => builder.push_slot_always(slot, number),
                        (&Self::Int(number), _) => builder.push_slot_always(slot, number),
                        (&Self::Float(number), _) => builder.push_slot_always(slot, number),
                        (_, Some(offset)) => builder.push_slot_always(slot, offset),
                        (_, None) => {}
                    }
                }
                builder.end_table(start).as_union_value()
            }
        })
    }
}
