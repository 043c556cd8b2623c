use vxtrace_tracer::{Handle, Tag, traced};

#[derive(Handle)]
struct Pen {
    tag: Tag,
}

#[traced]
impl Pen {
    pub fn pattern(&self, (_x, _y): (u32, u32)) {}
}

#[traced]
impl Pen {
    pub fn sized(&self, #[traced(sized)] _width: u32) {}
}

#[traced]
impl Pen {
    pub fn len(&self, #[traced(len = 4)] _data: &[u8]) {}
}

#[traced]
impl Pen {
    pub fn hidden(&self, #[traced(hidden)] _note: &str) {}
}

#[traced]
impl Pen {
    pub fn writes(&self, _total: &mut u32) {}
}

#[traced]
impl Pen {
    pub fn calls(&self, _visit: impl Fn()) {}
}

fn main() {}
