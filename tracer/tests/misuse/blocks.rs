use vxtrace_tracer::{Handle, Tag, traced};

#[derive(Handle)]
struct Pen {
    tag: Tag,
}

#[traced]
impl Clone for Pen {
    fn clone(&self) -> Self {
        Self { tag: self.tag.clone() }
    }
}

#[traced(skip)]
impl Pen {}

struct Holder<T>(T);

#[traced]
impl<T> Holder<T> {}

fn main() {}
