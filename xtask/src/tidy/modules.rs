//! Finds modules of one crate that import each other, however indirectly.
//!
//! Siblings are compared, each with all that is nested in it. Tests, and paths within macros, do not count.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use syn::visit::{self, Visit};
use syn::{Item, UseTree};

/// A path from the crate's root.
type Name = Vec<String>;

#[derive(Default)]
struct Crate {
    modules: BTreeSet<Name>,
    /// What each `use` brings in, by the name that it then has.
    imports: BTreeMap<Name, Name>,
    /// A module, and a name that it mentions.
    mentions: BTreeSet<(Name, Name)>,
}

/// One cycle, as `a -> b -> a`, among the modules of the library in `source`.
pub(super) fn cycle(source: &Path) -> Result<Option<String>> {
    let mut found = Crate::default();
    found.read(source, &[], &parse(&source.join("lib.rs"))?)?;
    let mut edges = BTreeMap::<_, BTreeSet<_>>::new();
    for (user, name) in &found.mentions {
        let used = found.home_of(name.clone());
        if let Some(fork) = user.iter().zip(&used).position(|(a, b)| a != b) {
            let [from, to] = [user, &used].map(|it| it[..=fork].join("::"));
            edges.entry(from).or_default().insert(to);
        }
    }
    let mut visited = BTreeSet::new();
    let mut starts = edges.keys();
    Ok(starts.find_map(|start| search(&edges, &mut vec![start], &mut visited)))
}

fn search<'a>(
    edges: &'a BTreeMap<String, BTreeSet<String>>,
    trail: &mut Vec<&'a str>,
    visited: &mut BTreeSet<&'a str>,
) -> Option<String> {
    for next in edges.get(*trail.last()?).into_iter().flatten() {
        if let Some(start) = trail.iter().position(|it| it == next) {
            return Some(format!("{} -> {next}", trail[start..].join(" -> ")));
        }
        if visited.insert(next) {
            trail.push(next);
            if let Some(cycle) = search(edges, trail, visited) {
                return Some(cycle);
            }
            trail.pop();
        }
    }
    None
}

impl Crate {
    fn read(&mut self, source: &Path, module: &[String], items: &[Item]) -> Result<()> {
        self.modules.insert(module.to_vec());
        for item in items {
            let Item::Mod(child) = item else {
                Reader {
                    found: self,
                    module,
                }
                .visit_item(item);
                continue;
            };
            let is_for_tests = |it: &syn::Attribute| {
                it.path().is_ident("cfg")
                    && it.parse_args::<syn::Ident>().is_ok_and(|it| it == "test")
            };
            if child.attrs.iter().any(is_for_tests) {
                continue;
            }
            let name = [module, &[child.ident.to_string()]].concat();
            let folder = source.join(name.join("/"));
            match &child.content {
                Some((_, items)) => self.read(source, &name, items)?,
                None if folder.join("mod.rs").exists() => {
                    self.read(source, &name, &parse(&folder.join("mod.rs"))?)?
                }
                None => self.read(source, &name, &parse(&folder.with_extension("rs"))?)?,
            }
        }
        Ok(())
    }

    /// The module that defines `name`, through any re-exports.
    fn home_of(&self, mut name: Name) -> Name {
        let mut followed = BTreeSet::new();
        loop {
            let depth = (1..=name.len())
                .take_while(|it| self.modules.contains(&name[..*it]))
                .count();
            let item = name
                .get(..=depth)
                .and_then(|it| self.imports.get_key_value(it));
            match item {
                Some((alias, origin)) if followed.insert(alias) => {
                    name = [origin, &name[depth + 1..]].concat()
                }
                _ => return name[..depth].to_vec(),
            }
        }
    }
}

struct Reader<'a> {
    found: &'a mut Crate,
    module: &'a [String],
}

impl Reader<'_> {
    /// Another crate's name comes out as an item of this module, which is no edge.
    fn mention(&mut self, path: &[String]) -> Name {
        let mut name = self.module.to_vec();
        for segment in path {
            match segment.as_str() {
                "crate" => name.clear(),
                "super" => drop(name.pop()),
                "self" => {}
                _ => name.push(segment.clone()),
            }
        }
        self.found
            .mentions
            .insert((self.module.to_vec(), name.clone()));
        name
    }

    fn import(&mut self, prefix: &[String], tree: &UseTree) {
        let with = |last: &syn::Ident| [prefix, &[last.to_string()]].concat();
        let (name, alias) = match tree {
            UseTree::Path(it) => return self.import(&with(&it.ident), &it.tree),
            UseTree::Group(it) => return it.items.iter().for_each(|it| self.import(prefix, it)),
            UseTree::Glob(_) => return drop(self.mention(prefix)),
            UseTree::Name(it) => (&it.ident, &it.ident),
            UseTree::Rename(it) => (&it.ident, &it.rename),
        };
        let origin = self.mention(&with(name));
        self.found
            .imports
            .insert([self.module, &[alias.to_string()]].concat(), origin);
    }
}

impl Visit<'_> for Reader<'_> {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.import(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mention(&Vec::from_iter(
            path.segments.iter().map(|it| it.ident.to_string()),
        ));
        visit::visit_path(self, path);
    }

    /// `pub(in crate::x)` names a module, and uses nothing of it.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

fn parse(file: &Path) -> Result<Vec<Item>> {
    let read = || -> Result<_> { Ok(syn::parse_file(&fs::read_to_string(file)?)?.items) };
    read().with_context(|| format!("cannot read {}", file.display()))
}
