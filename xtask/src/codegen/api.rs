//! A crate's public items, without docs or bodies, so that a change to them shows in a diff.
//!
//! The lint `unreachable_pub` makes `pub` mean public, so the source is enough to tell.

use std::{collections::BTreeSet, fs, path::Path};

use anyhow::{Context, Result};
use syn::{
    Attribute, Expr, Fields, FnArg, GenericArgument, Ident, ImplItem, Item, ItemImpl, Pat,
    PathArguments, Signature, TraitItem, Type, Visibility,
};

pub(super) fn listing(lib: &Path) -> Result<String> {
    let mut items = Vec::new();
    collect(lib, lib.parent().unwrap_or(lib), true, &mut items)?;
    let mut hidden = private_names(&items);
    for item in &items {
        match item {
            Item::Struct(it) if is_public(&it.vis) => hidden.remove(&it.ident),
            Item::Enum(it) if is_public(&it.vis) => hidden.remove(&it.ident),
            _ => false,
        };
    }
    let mut file = syn::parse_file("")?;
    file.items = items
        .into_iter()
        .filter_map(|it| public_face(it, &hidden))
        .collect();
    let text = prettyplease::unparse(&file);
    let text = text
        .replace(" = ;", ";")
        .replace(",\n    {}\n", ";\n")
        .replace(" {}\n", ";\n");
    Ok(text.replace("\n}\n", "\n}\n\n"))
}

/// The items of a module and of the modules in its `folder`, tests aside.
fn collect(file: &Path, folder: &Path, is_reachable: bool, items: &mut Vec<Item>) -> Result<()> {
    let parse = || Ok::<_, anyhow::Error>(syn::parse_file(&fs::read_to_string(file)?)?);
    let parsed = parse().with_context(|| format!("cannot read {}", file.display()))?;
    // A private type may have the name of a public one elsewhere.
    let private = private_names(&parsed.items);
    for item in parsed.items {
        if matches!(&item, Item::Impl(it) if mentions(it, &private))
            || matches!(item, Item::Use(_) if !is_reachable)
        {
            continue;
        }
        if let Item::Mod(module) = &item {
            if module.content.is_some() || module.attrs.iter().any(is_for_tests) {
                continue;
            }
            let inner = folder.join(module.ident.to_string());
            let file = Some(inner.with_extension("rs")).filter(|it| it.exists());
            let file = file.unwrap_or_else(|| inner.join("mod.rs"));
            let is_reachable = is_reachable && is_public(&module.vis);
            items.push(item);
            collect(&file, &inner, is_reachable, items)?;
        } else {
            items.push(item);
        }
    }
    Ok(())
}

fn private_names(items: &[Item]) -> BTreeSet<Ident> {
    let names = items.iter().filter_map(|item| match item {
        Item::Struct(it) if !is_public(&it.vis) => Some(it.ident.clone()),
        Item::Enum(it) if !is_public(&it.vis) => Some(it.ident.clone()),
        Item::Trait(it) if !is_public(&it.vis) => Some(it.ident.clone()),
        _ => None,
    });
    names.collect()
}

/// Whether one of `names` is the block's type, its trait or an argument of either.
fn mentions(block: &ItemImpl, names: &BTreeSet<Ident>) -> bool {
    type_has(&block.self_ty, names) || block.trait_.iter().any(|it| path_has(&it.0, names))
}

fn type_has(of: &Type, names: &BTreeSet<Ident>) -> bool {
    matches!(of, Type::Path(it) if path_has(&it.path, names))
}

fn path_has(path: &syn::Path, names: &BTreeSet<Ident>) -> bool {
    let is_named = |it: &_| matches!(it, GenericArgument::Type(it) if type_has(it, names));
    path.segments.iter().any(|segment| {
        names.contains(&segment.ident)
            || matches!(&segment.arguments, PathArguments::AngleBracketed(it) if it.args.iter().any(is_named))
    })
}

fn public_face(mut item: Item, hidden: &BTreeSet<Ident>) -> Option<Item> {
    let attributes = match &mut item {
        Item::Use(it) if is_public(&it.vis) => &mut it.attrs,
        Item::Mod(it) if is_public(&it.vis) => &mut it.attrs,
        Item::Const(it) if is_public(&it.vis) => {
            // Its value is no part of the promise.
            *it.expr = Expr::Verbatim(Default::default());
            &mut it.attrs
        }
        Item::Type(it) if is_public(&it.vis) => &mut it.attrs,
        Item::Fn(it) if is_public(&it.vis) => {
            it.block.stmts.clear();
            plain(&mut it.sig);
            &mut it.attrs
        }
        Item::Struct(it) if is_public(&it.vis) => {
            keep_fields(&mut it.fields, is_public);
            &mut it.attrs
        }
        Item::Enum(it) if is_public(&it.vis) => {
            for variant in &mut it.variants {
                keep_telling(&mut variant.attrs);
                keep_fields(&mut variant.fields, |_| true);
            }
            &mut it.attrs
        }
        Item::Trait(it) if is_public(&it.vis) => {
            it.items.iter_mut().for_each(strip_trait_item);
            &mut it.attrs
        }
        Item::Impl(it) => strip_impl(it, hidden).then_some(&mut it.attrs)?,
        _ => return None,
    };
    keep_telling(attributes);
    Some(item)
}

fn strip_trait_item(item: &mut TraitItem) {
    match item {
        TraitItem::Fn(method) => {
            keep_telling(&mut method.attrs);
            if let Some(body) = &mut method.default {
                body.stmts = syn::parse_str("provided!();").into_iter().collect();
            }
        }
        TraitItem::Type(it) => keep_telling(&mut it.attrs),
        _ => {}
    }
}

/// Says whether anything public is left.
fn strip_impl(block: &mut ItemImpl, hidden: &BTreeSet<Ident>) -> bool {
    if mentions(block, hidden) {
        return false;
    }
    block.items.retain_mut(|item| match item {
        ImplItem::Fn(method) if is_public(&method.vis) => {
            method.block.stmts.clear();
            plain(&mut method.sig);
            keep_telling(&mut method.attrs);
            true
        }
        ImplItem::Const(it) if is_public(&it.vis) => {
            it.expr = Expr::Verbatim(Default::default());
            keep_telling(&mut it.attrs);
            true
        }
        ImplItem::Type(_) => true,
        _ => false,
    });
    block.trait_.is_some() || !block.items.is_empty()
}

/// Drops each `mut` that only the body sees.
fn plain(signature: &mut Signature) {
    for input in &mut signature.inputs {
        match input {
            FnArg::Receiver(it) => it.mutability = None,
            FnArg::Typed(it) => {
                if let Pat::Ident(name) = &mut *it.pat {
                    name.mutability = None;
                }
            }
        }
    }
}

fn keep_fields(fields: &mut Fields, keeps: impl Fn(&Visibility) -> bool) {
    let list = match fields {
        Fields::Named(it) => &mut it.named,
        Fields::Unnamed(it) => &mut it.unnamed,
        Fields::Unit => return,
    };
    *list = std::mem::take(list)
        .into_iter()
        .filter(|it| keeps(&it.vis))
        .collect();
    list.iter_mut().for_each(|it| keep_telling(&mut it.attrs));
}

fn keep_telling(attributes: &mut Vec<Attribute>) {
    let telling = [
        "cfg",
        "derive",
        "non_exhaustive",
        "deprecated",
        "async_trait",
    ];
    attributes.retain(|it| telling.iter().any(|name| it.path().is_ident(name)));
}

fn is_public(visibility: &Visibility) -> bool {
    matches!(visibility, Visibility::Public(_))
}

fn is_for_tests(attribute: &Attribute) -> bool {
    attribute.path().is_ident("cfg") && attribute.parse_args::<Ident>().is_ok_and(|it| it == "test")
}
