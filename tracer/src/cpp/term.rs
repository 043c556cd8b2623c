//! The values of C++ expressions, and their conversion to the types that parameters have.

use super::scalar;
use crate::schema::{EnumType, RecordType, Type};
use crate::value::{Data, Reference, Value};

/// The most bytes that a text can ask for as `std::vector<T>(count, value)` and then use as data.
const FILL_LIMIT: u64 = 1 << 26;
/// The most elements of an array that is an argument and not data.
const LIST_LIMIT: u64 = 1 << 20;

/// The value of an expression, before it is known what it is for.
#[derive(Clone, Debug)]
pub enum Term<'a> {
    /// `nullptr`, a number, a truth value or a string.
    Plain(Value),
    /// `Qualifier::NAME`, or several joined by `|`.
    Enumerators(Vec<(&'a str, &'a str)>),
    /// `(Type)3`
    Cast(&'a str, i64),
    /// `{a, b}`
    Braces(Vec<Term<'a>>),
    Array(Box<Array<'a>>),
    Record(&'static RecordType, Value),
    /// What a call returned, with its type.
    Object(Reference, Type),
    /// `&name`
    Address(&'a str),
    /// The size of the buffer that a call returned.
    SizeOf(Reference),
    /// A value that only running the program would tell, and why.
    Unknown(&'static str),
}

/// A `std::vector`, `std::array` or C array of numbers, or a pointer to one.
#[derive(Clone, Debug)]
pub struct Array<'a> {
    pub element: Type,
    /// Whether it is a `std::array`.
    pub fixed: bool,
    pub content: Content,
    /// The variable that holds it.
    pub variable: Option<&'a str>,
    /// Whether a call has filled it, so that it does not hold `content` any more.
    pub is_overwritten: bool,
}

#[derive(Clone, Debug)]
pub enum Content {
    Data(Data),
    /// So many times this number.
    Repeated(u64, Value),
}

/// A converted value, and how far the conversion had to stretch: overloads compete on that.
pub type Converted = Result<(Value, u32), String>;

impl Term<'_> {
    pub fn integer(&self) -> Option<i64> {
        match self {
            Self::Plain(Value::Int(number)) | Self::Cast(_, number) => Some(*number),
            _ => None,
        }
    }

    /// About how many values a copy of it takes.
    pub fn weight(&self) -> u64 {
        match self {
            Self::Plain(value) | Self::Record(_, value) => weight(value),
            Self::Braces(items) => items.iter().map(|item| 1 + item.weight()).sum(),
            _ => 0,
        }
    }

    /// Converts it as C++ would for a parameter of type `ty`, or says why it does not fit.
    pub fn convert(&self, ty: Type) -> Converted {
        let converted = match (ty, self) {
            (_, Self::Unknown(reason)) => return Err((*reason).into()),
            (Type::Optional(_), Self::Plain(Value::Null)) => Some((Value::Null, 0)),
            // The place for a pointer that the call hands back, which a trace cannot use.
            (Type::Optional(Type::Space), Self::Address(_)) => Some((Value::Null, 1)),
            (Type::Optional(inner), _) => return self.convert(*inner),
            (Type::Text, Self::Plain(text @ Value::Text(_))) => Some((text.clone(), 0)),
            (_, Self::Plain(value)) => convert_number(value, ty),
            (Type::Enum(ty), Self::Cast(name, number)) if *name == ty.cpp.name => {
                return Ok((numbered(ty, *number)?, 0));
            }
            (Type::Enum(ty), Self::Enumerators(names)) => return named(ty, names),
            (Type::Vector(_) | Type::Array(..), Self::Braces(items)) => {
                return convert_list(items.iter().cloned(), ty);
            }
            (Type::Vector(_) | Type::Array(..), Self::Array(array)) => return array.to_list(ty),
            (Type::Bytes, Self::Array(array)) => Some((Value::Data(array.to_data()?), 0)),
            (Type::Space, Self::Array(array)) => Some((Value::Space(array.byte_size()), 0)),
            (Type::Record(ty), Self::Record(own, value)) if own.cpp == ty.cpp => {
                let normalized = ty.normalize.map(|normalize| normalize(value)).transpose();
                Some((
                    normalized
                        .map_err(|error| error.0)?
                        .unwrap_or_else(|| value.clone()),
                    0,
                ))
            }
            (Type::Bytes, Self::Object(object, Type::Bytes)) => Some((Value::Object(*object), 0)),
            (Type::Handle(class), Self::Object(object, own))
                if own.class() == Some(class) && !own.is_list() =>
            {
                Some((Value::Object(*object), 0))
            }
            _ => None,
        };
        converted.ok_or_else(|| format!("expected {ty}"))
    }
}

/// About how many values take the memory that the lists and buffers in `value` do.
pub fn weight(value: &Value) -> u64 {
    match value {
        Value::List(items) => items.len() as u64,
        Value::Record(record) => record.fields.iter().map(|field| weight(&field.1)).sum(),
        Value::Text(text) => (text.len() / size_of::<Value>()) as u64,
        Value::Data(Data::Inline(bytes)) => (bytes.len() / size_of::<Value>()) as u64,
        _ => 0,
    }
}

fn convert_number(value: &Value, ty: Type) -> Option<(Value, u32)> {
    let (real, is_real) = match *value {
        Value::Bool(truth) => (truth.into(), false),
        Value::Int(number) => (number as f64, false),
        Value::F32(number) => (number.into(), true),
        Value::F64(number) => (number, true),
        _ => return None,
    };
    Some(match (ty, value) {
        (Type::Bool, Value::Bool(_)) | (Type::F32, Value::F32(_)) => (value.clone(), 0),
        (Type::Bool, _) => (Value::Bool(real != 0.0), 1),
        (Type::Int { signed, bits }, Value::Int(number)) => {
            (Value::Int(scalar::wrap(*number, signed, bits)), 0)
        }
        (Type::Int { signed, bits }, _) => (Value::Int(scalar::wrap(real as i64, signed, bits)), 2),
        (Type::F32, _) => (Value::F32(real as f32), (!is_real).into()),
        (Type::F64, _) => (Value::F64(real), (!is_real).into()),
        _ => return None,
    })
}

fn convert_list<'a>(items: impl ExactSizeIterator<Item = Term<'a>>, ty: Type) -> Converted {
    let element = match ty {
        Type::Array(_, len) if len != items.len() => {
            return Err(format!("expected {len} elements, found {}", items.len()));
        }
        Type::Vector(element) | Type::Array(element, _) => *element,
        _ => return Err(format!("expected {ty}")),
    };
    let mut stretch = 0;
    let convert = |item: Term| {
        let (value, cost) = item.convert(element)?;
        stretch = stretch.max(cost);
        Ok(value)
    };
    let values = items.map(convert).collect::<Result<_, String>>()?;
    Ok((Value::List(values), stretch))
}

fn numbered(ty: &EnumType, number: i64) -> Result<Value, String> {
    let variant = ty
        .variants
        .iter()
        .find(|variant| variant.numbers.contains(&number));
    variant
        .map(|variant| Value::variant(variant.name))
        .ok_or_else(|| format!("{} has no enumerator {number}", ty.cpp))
}

fn named(ty: &EnumType, names: &[(&str, &str)]) -> Converted {
    let mut number = 0;
    for (_, name) in names {
        let Some(variant) = ty.variants.iter().find(|variant| variant.name == *name) else {
            let known: Vec<_> = ty.variants.iter().map(|variant| variant.name).collect();
            return Err(format!("expected {}: one of {}", ty.cpp, known.join(", ")));
        };
        number |= variant.numbers[0];
    }
    // The enumerators of a plain `enum` can be named without it.
    let is_qualified = names.iter().all(|(qualifier, _)| *qualifier == ty.cpp.name);
    Ok((numbered(ty, number)?, (!is_qualified).into()))
}

impl Array<'_> {
    pub fn new(element: Type, fixed: bool, content: Content) -> Box<Self> {
        Box::new(Self {
            element,
            fixed,
            content,
            variable: None,
            is_overwritten: false,
        })
    }

    fn element_size(&self) -> u64 {
        scalar::size(self.element).unwrap_or(1) as u64
    }

    pub fn count(&self) -> u64 {
        match &self.content {
            Content::Data(data) => data.size() / self.element_size(),
            Content::Repeated(count, _) => *count,
        }
    }

    pub fn byte_size(&self) -> u64 {
        self.count().saturating_mul(self.element_size())
    }

    fn to_data(&self) -> Result<Data, String> {
        match &self.content {
            _ if self.is_overwritten => {
                Err("a trace cannot pass on what a call wrote to a buffer".into())
            }
            Content::Data(data) => Ok(data.clone()),
            _ if self.byte_size() > FILL_LIMIT => {
                Err(format!("a filled vector is limited to {FILL_LIMIT} bytes"))
            }
            Content::Repeated(count, number) => {
                let bytes = scalar::encode(self.element, std::slice::from_ref(number));
                Ok(Data::Inline(bytes.repeat(*count as usize).into()))
            }
        }
    }

    fn to_list(&self, ty: Type) -> Converted {
        if self.count() > LIST_LIMIT {
            return Err(format!(
                "an array that is not data is limited to {LIST_LIMIT} elements"
            ));
        }
        let data = self.to_data()?;
        let bytes = data
            .bytes()
            .ok_or("the trace holds only a hash of this array")?;
        let numbers: Vec<_> = scalar::decode(self.element, bytes)
            .map(Term::Plain)
            .collect();
        let (list, cost) = convert_list(numbers.into_iter(), ty)?;
        Ok((
            list,
            cost + u32::from(self.fixed != matches!(ty, Type::Array(..))),
        ))
    }
}
