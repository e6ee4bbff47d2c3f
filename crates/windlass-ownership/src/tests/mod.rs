mod fuzz;
mod injection;
mod streams;

use windlass_object::{Gvk, Key};

use crate::Owner;

fn owner(namespace: Option<&str>) -> Owner {
    Owner::new(
        Gvk::new("example.com", "v1", "Shop"),
        Key::new(namespace, "x"),
        "uid-x",
    )
    .unwrap()
}
