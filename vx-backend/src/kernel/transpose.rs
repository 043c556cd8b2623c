//! Copying a plane whose rows are short or scattered in the source, in an order that suits the cache.

/// A dimension of a copy: its length, and the distance between neighbours on each side.
#[derive(Clone, Copy, Debug)]
pub(super) struct Line {
    pub len: usize,
    pub from: isize,
    pub to: usize,
}

/// The side of the squares that are transposed in registers.
const SQUARE: usize = 8;
/// The length of the stretches that stay in the cache while they are read or written in passes.
const STRETCH: usize = 128;

impl Line {
    /// Where a place of the line that begins at `start` is in the source.
    fn source(self, start: usize, place: usize) -> usize {
        start.wrapping_add_signed(place as isize * self.from)
    }

    /// Copies the line that begins at `source[start]` and at `target[0]`.
    pub fn copy<T: Copy>(self, source: &[T], start: usize, target: &mut [T]) {
        match (self.from, self.to) {
            (0, 1) => target[..self.len].fill(source[start]),
            (1, 1) => target[..self.len].copy_from_slice(&source[start..][..self.len]),
            (-1, 1) => {
                let backwards = source[..=start].iter().rev();
                target[..self.len]
                    .iter_mut()
                    .zip(backwards)
                    .for_each(|(element, value)| *element = *value);
            }
            (2, 1) => self.copy_spaced::<T, 2, 1>(&source[start..], target),
            (3, 1) => self.copy_spaced::<T, 3, 1>(&source[start..], target),
            (4, 1) => self.copy_spaced::<T, 4, 1>(&source[start..], target),
            (1, 2) => self.copy_spaced::<T, 1, 2>(&source[start..], target),
            (1, 3) => self.copy_spaced::<T, 1, 3>(&source[start..], target),
            (1, 4) => self.copy_spaced::<T, 1, 4>(&source[start..], target),
            _ => {
                for place in 0..self.len {
                    target[place * self.to] = source[self.source(start, place)];
                }
            }
        }
    }

    /// The same with distances that the compiler knows, as between the channels of pixels.
    fn copy_spaced<T: Copy, const FROM: usize, const TO: usize>(
        self,
        source: &[T],
        target: &mut [T],
    ) {
        let last = self.len - 1;
        let (sources, _) = source[..last * FROM].as_chunks::<FROM>();
        let (targets, _) = target[..last * TO].as_chunks_mut::<TO>();
        for (target, source) in targets.iter_mut().zip(sources) {
            target[0] = source[0];
        }
        target[last * TO] = source[last * FROM];
    }
}

/// Copies the plane that begins at `source[start]` and at `target[0]`. `row` is dense in the target.
pub(super) fn copy_plane<T: Copy>(
    source: &[T],
    start: usize,
    target: &mut [T],
    row: Line,
    column: Line,
) {
    if column.from == 1 && row.len.min(column.len) >= SQUARE {
        return transpose(source, start, target, row, column);
    }
    let (long, short) = if row.len >= column.len {
        (row, column)
    } else {
        (column, row)
    };
    for first in (0..long.len).step_by(STRETCH) {
        let stretch = Line {
            len: STRETCH.min(long.len - first),
            ..long
        };
        for place in 0..short.len {
            let start = short.source(long.source(start, first), place);
            stretch.copy(
                source,
                start,
                &mut target[first * long.to + place * short.to..],
            );
        }
    }
}

fn transpose<T: Copy>(source: &[T], start: usize, target: &mut [T], row: Line, column: Line) {
    // The last square of a line overlaps the one before it.
    let squares = |line: Line, first: usize| {
        let places = (first..line.len.min(first + STRETCH)).step_by(SQUARE);
        places.map(move |place| place.min(line.len - SQUARE))
    };
    for top in (0..column.len).step_by(STRETCH) {
        for left in (0..row.len).step_by(STRETCH) {
            for y in squares(column, top) {
                for x in squares(row, left) {
                    let square: [&[T]; SQUARE] = std::array::from_fn(|place| {
                        &source[row.source(start + y, x + place)..][..SQUARE]
                    });
                    for place in 0..SQUARE {
                        let values = square.map(|line| line[place]);
                        target[(y + place) * column.to + x..][..SQUARE].copy_from_slice(&values);
                    }
                }
            }
        }
    }
}
