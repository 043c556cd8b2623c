//! `#[derive(Traceable)]` on an enum.

use heck::ToShoutySnakeCase;
use proc_macro2::TokenStream;
use quote::quote;
use syn::{DataEnum, DeriveInput, Error, Expr, Fields, Result, Variant};

use crate::options::{CppName, each_option, plain_name, string, support};

pub fn expand(input: &DeriveInput, data: &DataEnum) -> Result<TokenStream> {
    let (support, ident) = (support(), &input.ident);
    let mut cpp = CppName::of(ident);
    each_option(&input.attrs, &["namespace", "cpp"], |option, meta| {
        cpp.read(option, &meta)
    })?;
    let cpp = cpp.expand();
    let read: Vec<_> = data
        .variants
        .iter()
        .map(read_variant)
        .collect::<Result<_>>()?;
    let (names, aliases): (Vec<_>, Vec<_>) = read.into_iter().unzip();
    let variants: Vec<_> = data.variants.iter().map(|variant| &variant.ident).collect();

    Ok(quote! {
        impl #support::Traceable for #ident {
            const TYPE: #support::Type = #support::Type::Enum(&#support::EnumType {
                cpp: #cpp,
                variants: &[#(
                    #support::Variant { name: #names, numbers: &[Self::#variants as i64, #(#aliases),*] }
                ),*],
            });
        }

        impl #support::ToValue for #ident {
            fn to_value(&self) -> #support::Value {
                #support::Value::variant(match self { #(Self::#variants => #names),* })
            }
        }

        impl<'a> #support::Decode<'a> for #ident {
            fn decode(value: &'a #support::Value, _: &'a #support::Scope) -> #support::Decoded<Self> {
                match value.as_variant() {
                    #(::core::option::Option::Some(#names) => ::core::result::Result::Ok(Self::#variants),)*
                    _ => ::core::result::Result::Err(#support::Mismatch::of::<Self>(value)),
                }
            }
        }

        impl<'a> #support::Lend<'a> for #ident {
            type Held = Self;
        }
    })
}

/// Returns the variant's C++ name and its further numbers.
fn read_variant(variant: &Variant) -> Result<(String, Vec<Expr>)> {
    if !matches!(variant.fields, Fields::Unit) {
        return Err(Error::new_spanned(
            &variant.fields,
            "a C++ enumerator cannot have fields",
        ));
    }
    let mut name = plain_name(&variant.ident).to_shouty_snake_case();
    let mut aliases = Vec::new();
    each_option(&variant.attrs, &["cpp", "also"], |option, meta| {
        match option {
            "cpp" => name = string(&meta)?,
            _ => aliases.push(meta.value()?.parse()?),
        }
        Ok(())
    })?;
    Ok((name, aliases))
}
