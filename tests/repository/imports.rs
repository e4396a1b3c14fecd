//! No modules import each other in a circle, at any level.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::visit::{self, Visit};

use crate::{CRATES, read, root, source_files};

/// From the crate's root, such as `["cache", "objects"]`.
type Module = Vec<String>;
type Modules = BTreeMap<Module, Source>;

#[derive(Default)]
struct Source {
    /// What each `use` calls a path.
    imported: BTreeMap<String, Vec<String>>,
    /// Every path that it names.
    paths: Vec<Vec<String>>,
    /// Otherwise it only gathers other modules' items, and those who use it depend on them.
    has_code: bool,
}

impl Source {
    fn parse(text: &str) -> Self {
        let file = syn::parse_file(text).unwrap();
        let has_code = file
            .items
            .iter()
            .any(|item| !matches!(item, syn::Item::Use(_) | syn::Item::Mod(_)));
        let mut source = Self {
            has_code,
            ..Self::default()
        };
        source.visit_file(&file);
        source
    }

    fn import(&mut self, mut path: Vec<String>, tree: &syn::UseTree) {
        let (ident, name) = match tree {
            syn::UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.import(path, &step.tree);
            }
            syn::UseTree::Group(group) => {
                for item in &group.items {
                    self.import(path.clone(), item);
                }
                return;
            }
            syn::UseTree::Glob(_) => return self.paths.push(path),
            syn::UseTree::Name(leaf) => (&leaf.ident, &leaf.ident),
            syn::UseTree::Rename(leaf) => (&leaf.ident, &leaf.rename),
        };
        path.push(ident.to_string());
        self.imported.insert(name.to_string(), path.clone());
        self.paths.push(path);
    }
}

impl Visit<'_> for Source {
    /// The modules within a file are its tests, or more names for what it has.
    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}

    /// `pub(super)` names a module without depending on it.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.import(Vec::new(), &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths.push(
                path.segments
                    .iter()
                    .map(|segment| segment.ident.to_string())
                    .collect(),
            );
        }
        visit::visit_path(self, path);
    }
}

fn modules_in(folder: &Path) -> Modules {
    let mut modules = Modules::new();
    for path in source_files(folder) {
        let relative = path.strip_prefix(folder).unwrap().with_extension("");
        let mut module: Module = relative
            .iter()
            .map(|part| part.to_str().unwrap().to_owned())
            .collect();
        module.pop_if(|last| last == "mod" || last == "lib");
        if module.last().is_none_or(|last| last != "tests") {
            modules.insert(module, Source::parse(&read(path)));
        }
    }
    modules
}

/// The module that defines what a path names, through any `use`. For another crate's item, the last
/// one on the way.
fn resolve(modules: &Modules, from: &Module, path: &[String]) -> Module {
    let mut at = from.clone();
    for (index, step) in path.iter().enumerate() {
        let child = [&at[..], std::slice::from_ref(step)].concat();
        match step.as_str() {
            "crate" => at.clear(),
            "super" => drop(at.pop()),
            "self" => {}
            _ if modules.contains_key(&child) => at = child,
            _ => {
                let imported = modules
                    .get(&at)
                    .and_then(|source| source.imported.get(step));
                return match imported.filter(|imported| imported[0] != *step) {
                    Some(imported) => {
                        resolve(modules, &at, &[imported, &path[index + 1..]].concat())
                    }
                    None => at,
                };
            }
        }
    }
    at
}

/// The modules that lie on a circle or lead into one. A folder counts as a whole beside its
/// neighbours, and its own `mod.rs` as one more of the files in it.
fn in_circles(modules: &Modules) -> BTreeSet<String> {
    let mut imports = BTreeSet::new();
    for (from, source) in modules.iter().filter(|(_, source)| source.has_code) {
        for path in &source.paths {
            let to = resolve(modules, from, path);
            let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
            let name = |module: &Module| match module.get(..=shared) {
                Some(path) => path.join("/"),
                None => module.join("/") + "/mod.rs",
            };
            if to != *from {
                imports.insert((name(from), name(&to)));
            }
        }
    }
    // What imports nothing is on no circle.
    loop {
        let importers: BTreeSet<_> = imports.iter().map(|(from, _)| from.clone()).collect();
        let before = imports.len();
        imports.retain(|(_, to)| importers.contains(to));
        if imports.len() == before {
            return imports
                .into_iter()
                .map(|(from, to)| format!("{from} -> {to}"))
                .collect();
        }
    }
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let circles = CRATES.map(|name| {
        (
            name,
            in_circles(&modules_in(&root().join(name).join("src"))),
        )
    });
    let circles: Vec<_> = circles
        .into_iter()
        .filter(|(_, circles)| !circles.is_empty())
        .collect();
    assert!(circles.is_empty(), "{circles:#?}");
}

#[test]
fn a_circle_is_found_through_reexports_parents_and_folders() {
    let cases: [(&[(&str, &str)], usize); 4] = [
        (
            &[
                ("", "pub use a::A; pub use b::B;"),
                ("a", "use crate::B; struct A;"),
                ("b", "struct B;"),
            ],
            0,
        ),
        (
            &[
                ("", "pub use a::A; pub use b::B;"),
                ("a", "use crate::B; struct A;"),
                ("b", "struct B(crate::A);"),
            ],
            2,
        ),
        (
            &[
                ("", ""),
                ("a", "use x::X; struct A;"),
                ("a/x", "use super::A; struct X;"),
            ],
            2,
        ),
        (
            &[
                ("", ""),
                ("a", ""),
                ("a/x", "struct X(crate::b::B);"),
                ("a/y", "struct Y;"),
                ("b", "struct B(crate::a::y::Y);"),
            ],
            2,
        ),
    ];
    for (files, want) in cases {
        let module = |path: &str| path.split_terminator('/').map(Into::into).collect();
        let modules = files
            .iter()
            .map(|(path, text)| (module(path), Source::parse(text)))
            .collect();
        assert_eq!(in_circles(&modules).len(), want, "{files:?}");
    }
}
