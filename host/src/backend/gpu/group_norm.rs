//! Launches a group norm.

use warpsmith_device::Global;
use warpsmith_kernels::index::Divisor;
use warpsmith_kernels::normalize::{
    self, Affine, ChannelTables, GroupMergeParams, GroupParams, LinesParams, MergeParams, Norm,
    Options, Params, Phase, WHOLE_THREADS, WholeGroupParams,
};
use warpsmith_kernels::staged::{EXCHANGE_BYTES, THREADS, Teams};

use crate::limits::GpuLimits;
use crate::plan::group_norm::{Slabs, whole_teams};
use crate::plan::normalize::{merge_teams, summary_tiles};
use crate::plan::patch::Placement;
use crate::problem::axes::Lines;
use crate::problem::normalize::Groups;
use crate::{Float, Grid, Launch, Result, Tensor};

/// Normalises `x` into `y`, which lies as it does. `false` if it is too large for these kernels.
pub(crate) fn run<T: Float>(
    x: &Tensor<T>,
    groups: &Groups,
    tables: [Option<&Tensor<T>>; 2],
    gpu: &GpuLimits,
    y: &mut Tensor<T>,
) -> Result<bool> {
    let widest = if x.address().is_multiple_of(16) { 16 / size_of::<T>() } else { 1 };
    if let Some(teams) = whole_teams(groups, widest, gpu) {
        return run_whole(x, groups, tables, teams, y).map(|()| true);
    }
    let Some(slabs) = Slabs::new(groups, widest, gpu) else { return Ok(false) };
    let &Groups { images, channels, positions, size, eps, activation, .. } = groups;
    let count = images * channels / size;
    let (lines, members) = match groups.channels_last {
        true => (Lines::contiguous(images, positions, channels), size),
        false => (Lines::contiguous(count, size * positions, 1), 1),
    };
    let line_count = lines.count();
    let tiles = summary_tiles(lines, Placement::at::<T>(x.address()), gpu);
    let (options, teams) =
        (Options { eps, centered: true, logarithm: false }, merge_teams(members * tiles.pieces));

    let mut launch = x.device().launch();
    let (x, y) = (launch.read(x)?, launch.write(y)?);
    let (summaries, merged) = (launch.scratch(line_count * tiles.pieces)?, launch.scratch(count)?);
    let affine = Affine { weight: Global::NULL, bias: Global::NULL, pitch: 0 };
    let common = Params {
        source: tiles.source(x),
        y,
        y_patch: tiles.contiguous_patch,
        tiling: tiles.tiling,
        affine,
        options,
    };
    let summarize = LinesParams { common, phase: Phase::Summarize, summaries };
    let common =
        MergeParams { summaries, lines: count as u64, cut: tiles.tiling.along, teams, options };
    let merge = GroupMergeParams { common, members: members as u32, merged };

    let divisor = |size: usize| Divisor::new(size as u32);
    let apply = GroupParams {
        x,
        y,
        summaries: merged,
        tables: channel_tables(&mut launch, tables, channels)?,
        group_len: (size * positions) as f32,
        group_channels: divisor(size),
        interleaved: divisor(slabs.interleaved),
        slab_len: slabs.len as u32,
        width: divisor(slabs.width),
        threads: slabs.threads as u32,
        activation,
        options,
    };
    let instances = normalize::apply_groups_instances()
        .into_iter()
        .filter(|instance| instance.number("N") == Some(slabs.vector as u32))
        .filter(|instance| instance.number("CHANNELS") == Some(slabs.vector_channels() as u32));
    let apply_kernel = super::instance_for(instances, "T", T::DTYPE)?.kernel();

    let merge_grid = Grid::new(count.div_ceil(teams.count() as usize)).shared(EXCHANGE_BYTES);
    // SAFETY: the tiles cover `x` once and fit their shared memory, each piece and each group has room
    // for its summary, the tables have a value for each channel, and each vector of `y` has one thread.
    unsafe {
        launch.run_shipped(normalize::lines::<T, Norm>(), tiles.grid, &summarize)?;
        launch.run_shipped(normalize::merge_groups(), merge_grid, &merge)?;
        launch.run_shipped(
            apply_kernel,
            Grid::new(slabs.threads.div_ceil(THREADS as usize)),
            &apply,
        )?;
    }
    Ok(true)
}

fn run_whole<T: Float>(
    x: &Tensor<T>,
    groups: &Groups,
    tables: [Option<&Tensor<T>>; 2],
    teams: Teams,
    y: &mut Tensor<T>,
) -> Result<()> {
    let &Groups { images, channels, positions, size, eps, activation, .. } = groups;
    let (mut launch, count) = (x.device().launch(), images * channels / size);
    let params = WholeGroupParams {
        x: launch.read(x)?,
        y: launch.write(y)?,
        tables: channel_tables(&mut launch, tables, channels)?,
        groups: count as u32,
        group_channels: size as u32,
        plane_len: Divisor::new((positions * size_of::<T>() / 16) as u32),
        teams,
        activation,
        eps,
    };
    let kernel = super::instance_for(normalize::whole_groups_instances(), "T", T::DTYPE)?.kernel();
    let grid = Grid::new(count.div_ceil(teams.among(WHOLE_THREADS) as usize));
    // SAFETY: the groups are whole aligned vectors that cover both tensors once, and the tables have a value for each channel.
    unsafe { launch.run_shipped(kernel, grid, &params) }
}

fn channel_tables<T: Float>(
    launch: &mut Launch<'_>,
    tables: [Option<&Tensor<T>>; 2],
    channels: usize,
) -> Result<ChannelTables<T>> {
    let [weight, bias] =
        tables.map(|table| table.map_or(Ok(Global::NULL), |table| launch.read(table)));
    Ok(ChannelTables {
        firsts: [weight?, bias?],
        strides: tables.map(|table| table.map_or(0, |table| table.strides()[0] as u64)),
        channels: Divisor::new(channels as u32),
    })
}
