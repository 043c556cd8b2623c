use vxtrace_tracer::{Handle, Tag, traced};

#[derive(Handle)]
struct Pen {
    tag: Tag,
}

#[traced]
impl Pen {
    #[traced(cpp = "Lift")]
    fn private(&self) {}
}

#[traced]
impl Pen {
    #[traced(skipped)]
    pub fn misspelt(&self) {}
}

#[traced]
impl Pen {
    pub fn consumes(self) {}
}

#[traced]
impl Pen {
    pub async fn waits(&self) {}
}

#[traced]
impl Pen {
    pub fn generic<T>(&self, _value: T) {}
}

#[traced]
impl Pen {
    pub fn lends(&self) -> &Tag {
        &self.tag
    }
}

fn main() {}
