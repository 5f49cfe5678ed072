//! An even sample of a sequence whose length is not known, in bounded memory.

/// Keeps one item from each stretch of `stride`, and doubles the stride when it has twice too many.
///
/// Where in its stretch an item comes from varies. At a fixed offset, the sample could fall in step
/// with the kinds of mishap, and always miss some.
pub(super) struct Sample<T> {
    limit: usize,
    kept: Vec<T>,
    stride: usize,
    offered: usize,
}

impl<T> Sample<T> {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            kept: Vec::new(),
            stride: 1,
            offered: 0,
        }
    }

    pub fn offer(&mut self, item: impl FnOnce() -> T) {
        let (stretch, offset) = (self.offered / self.stride, self.offered % self.stride);
        self.offered += 1;
        if self.limit > 0 && offset == scatter(stretch) % self.stride {
            self.kept.push(item());
        }
        if offset == self.stride - 1 && self.limit > 0 && self.kept.len() / 2 >= self.limit {
            let mut indices = 0..;
            let is_kept = |index: usize| index % 2 == scatter(index / 2 + self.stride) % 2;
            self.kept.retain(|_| indices.next().is_some_and(is_kept));
            self.stride *= 2;
        }
    }

    pub fn is_whole(&self) -> bool {
        self.offered <= self.limit
    }

    /// `limit` items in their order, or all if there were no more.
    pub fn into_items(self) -> Vec<T> {
        let mut kept = self.kept;
        take_evenly(&mut kept, self.limit)
    }
}

/// Takes up to `wanted` items, evenly spaced and in their order, and leaves the rest.
pub(super) fn take_evenly<T>(items: &mut Vec<T>, wanted: usize) -> Vec<T> {
    let (count, mut credit) = (items.len(), 0);
    if wanted >= count {
        return std::mem::take(items);
    }
    let (taken, left) = std::mem::take(items).into_iter().partition(|_| {
        credit += wanted;
        let is_due = credit >= count;
        credit %= count;
        is_due
    });
    *items = left;
    taken
}

/// Fibonacci hashing: the same in every run, with no short period.
fn scatter(number: usize) -> usize {
    ((number as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 33) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_has_the_size_asked_for_leaves_no_long_gap_and_favours_no_remainder() {
        for (offered, limit) in [(0, 0), (9, 0), (5, 9), (9, 9), (10, 9), (100_003, 600)] {
            let mut sample = Sample::new(limit);
            for number in 0..offered {
                sample.offer(|| number);
                assert!(sample.kept.len() <= 2 * limit);
            }
            assert_eq!(sample.is_whole(), offered <= limit);
            let items = sample.into_items();
            assert_eq!(items.len(), offered.min(limit));
            assert!(
                items
                    .windows(2)
                    .all(|pair| pair[1] - pair[0] <= 1 + 3 * offered / limit)
            );
            for remainder in 0..6 {
                let share = items.iter().filter(|&&item| item % 6 == remainder).count();
                assert!(share >= items.len() / 12);
            }
        }
    }
}
