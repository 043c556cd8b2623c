//! Reads `#[traced(...)]` options, and the checks that all the macros share.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::{Attribute, Error, Generics, Ident, LitStr, Result};

/// The module of the tracer that generated code names everything through.
pub fn support() -> TokenStream {
    quote!(::vxtrace_tracer::__support)
}

pub fn is_ours(attribute: &Attribute) -> bool {
    attribute.path().is_ident("traced")
}

/// Calls `read` with each option, after checking its name against `known`.
pub fn each_option(
    attributes: &[Attribute],
    known: &[&str],
    mut read: impl FnMut(&str, ParseNestedMeta) -> Result<()>,
) -> Result<()> {
    for attribute in attributes.iter().filter(|attribute| is_ours(attribute)) {
        attribute.parse_nested_meta(|meta| {
            match known.iter().find(|name| meta.path.is_ident(name)) {
                Some(name) => read(name, meta),
                None => Err(meta.error(format!("expected one of: {}", known.join(", ")))),
            }
        })?;
    }
    Ok(())
}

pub fn string(meta: &ParseNestedMeta) -> Result<String> {
    Ok(meta.value()?.parse::<LitStr>()?.value())
}

pub fn plain_name(ident: &Ident) -> String {
    ident.unraw().to_string()
}

pub fn refuse_generics(generics: &Generics, message: &str) -> Result<()> {
    match generics.params.first() {
        Some(parameter) => Err(Error::new_spanned(parameter, message)),
        None => Ok(()),
    }
}

/// The C++ name of a type, from the options `namespace` and `cpp`.
pub struct CppName {
    pub namespace: String,
    pub name: String,
}

impl CppName {
    pub fn of(ident: &Ident) -> Self {
        Self {
            namespace: String::new(),
            name: plain_name(ident),
        }
    }

    pub fn read(&mut self, option: &str, meta: &ParseNestedMeta) -> Result<()> {
        match option {
            "namespace" => self.namespace = string(meta)?,
            _ => self.name = string(meta)?,
        }
        Ok(())
    }

    pub fn expand(&self) -> TokenStream {
        let (support, Self { namespace, name }) = (support(), self);
        quote!(#support::CppName { namespace: #namespace, name: #name })
    }
}
