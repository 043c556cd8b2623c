//! `#[derive(Handle)]`.

use heck::ToSnakeCase;
use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput, Error, Result};

use crate::options::{CppName, each_option, plain_name, string, support};

pub fn expand(input: &DeriveInput) -> Result<TokenStream> {
    let (support, ident) = (support(), &input.ident);
    let mut cpp = CppName::of(ident);
    let mut variable = plain_name(ident).to_snake_case();
    each_option(
        &input.attrs,
        &["namespace", "cpp", "variable"],
        |option, meta| match option {
            "variable" => string(&meta).map(|stem| variable = stem),
            _ => cpp.read(option, &meta),
        },
    )?;
    let cpp = cpp.expand();
    let tag = tag_field(input)?;

    Ok(quote! {
        impl #support::Handle for #ident {
            const CLASS: &'static #support::Class = &#support::Class { cpp: #cpp, variable: #variable };

            fn tag(&self) -> &#support::Tag {
                &self.#tag
            }
        }

        impl #support::Traceable for #ident {
            const TYPE: #support::Type = #support::Type::Handle(<Self as #support::Handle>::CLASS);

            fn into_objects(self, objects: &mut #support::Objects) {
                objects.push(::std::boxed::Box::new(self));
            }
        }

        impl #support::ToValue for #ident {
            fn to_value(&self) -> #support::Value {
                self.#tag.to_value()
            }

            fn visit_tags(&self, visit: &mut dyn FnMut(&#support::Tag)) {
                visit(&self.#tag);
            }
        }

        impl<'a> #support::Decode<'a> for &'a #ident {
            fn decode(value: &'a #support::Value, scope: &'a #support::Scope) -> #support::Decoded<Self> {
                scope.object(value)
            }
        }

        // The binder keeps the bound from being an error where the handle is not `Clone`.
        impl<'a> #support::Decode<'a> for #ident where for<'any> #ident: ::core::clone::Clone {
            fn decode(value: &'a #support::Value, scope: &'a #support::Scope) -> #support::Decoded<Self> {
                scope.object::<Self>(value).cloned()
            }
        }

        impl<'a> #support::Lend<'a> for #ident {
            type Held = &'a Self;
        }
    })
}

fn tag_field(input: &DeriveInput) -> Result<&syn::Ident> {
    let tag = match &input.data {
        Data::Struct(data) => {
            let mut names = data.fields.iter().filter_map(|field| field.ident.as_ref());
            names.find(|name| *name == "tag")
        }
        _ => None,
    };
    tag.ok_or_else(|| {
        Error::new_spanned(&input.ident, "a handle is a struct with a field `tag: Tag`")
    })
}
