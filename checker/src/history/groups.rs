//! Many short lists in one array.

/// Items sorted into numbered groups by counting, in linear time. Each group keeps their order.
pub(super) struct Groups<T> {
    /// Group `n` is `items[bounds[n]..bounds[n + 1]]`.
    bounds: Vec<u32>,
    items: Vec<T>,
}

impl<T: Copy> Groups<T> {
    pub fn new(groups: usize, members: impl Iterator<Item = (usize, T)> + Clone) -> Groups<T> {
        // Shifted by one, so that filling a group moves its start to where its end belongs.
        let mut bounds = vec![0; groups + 2];
        members.clone().for_each(|(group, _)| bounds[group + 2] += 1);
        (2..bounds.len()).for_each(|at| bounds[at] += bounds[at - 1]);
        let filler = members.clone().next().map(|(_, item)| item);
        let mut items = filler.map_or(Vec::new(), |item| vec![item; bounds[groups + 1] as usize]);
        for (group, item) in members {
            items[bounds[group + 1] as usize] = item;
            bounds[group + 1] += 1;
        }
        Groups { bounds, items }
    }

    pub fn get(&self, group: usize) -> &[T] {
        &self.items[self.bounds[group] as usize..self.bounds[group + 1] as usize]
    }

    pub fn get_mut(&mut self, group: usize) -> &mut [T] {
        &mut self.items[self.bounds[group] as usize..self.bounds[group + 1] as usize]
    }
}
