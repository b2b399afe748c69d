"""A reference implementation of the clustering rules for one event, written for clarity."""

import math
from collections import defaultdict
from itertools import pairwise
from statistics import NormalDist
from types import SimpleNamespace

import numpy as np

from femtobarn.calo import Kind

NEIGHBOURHOOD_MASKS = {"all_2d": 0x1F, "all_3d": 0x1FF, "super_3d": 0xDFF}
INWARDS = Kind.PREVIOUS_SAMPLING | Kind.PREVIOUS_CALORIMETER
OUTWARDS = Kind.NEXT_SAMPLING | Kind.NEXT_CALORIMETER


def compute_two_gaussian_noise(e, sigma1, sigma2, ratio, pileup):
    if e == 0 or sigma1 == sigma2 == 0:
        electronic = 0
    elif sigma1 == 0 or sigma2 == 0:
        electronic = sigma1 + sigma2
    elif ratio == 0:
        electronic = sigma1
    elif not abs(e) / max(sigma1, sigma2) <= 7.5:
        electronic = max(sigma1, sigma2)
    elif abs(e) / min(sigma1, sigma2) < 0.9:
        electronic = min(sigma1, sigma2)
    else:
        tails = [math.erfc(abs(e) / (math.sqrt(2) * sigma)) for sigma in (sigma1, sigma2)]
        tail = (sigma1 * tails[0] + ratio * sigma2 * tails[1]) / (sigma1 + ratio * sigma2)
        electronic = e / NormalDist().inv_cdf(tail / 2)
    return math.hypot(electronic, pileup)


def exceeds_threshold(value, threshold, absolute):
    return (abs(value) if absolute else value) > threshold


class Event:
    """`columns` are the event's dense arrays, and `options` names every option."""

    def __init__(self, geometry, columns, options):
        self.cells = {name: values.astype(float) for name, values in geometry.cells.items()}
        self.layer = geometry.cells["layer"].tolist()
        self.layers = geometry.layers
        self.cell_roles = [self.layers[layer] for layer in self.layer]
        self.position = np.stack([self.cells[axis] for axis in "xyz"], axis=1)
        offsets, cells, kinds = (part.tolist() for part in geometry.neighbours)
        self.links = [list(zip(cells[a:b], kinds[a:b], strict=True)) for a, b in pairwise(offsets)]
        self.columns = columns
        self.energy = columns["energy"].astype(float)
        self.options = SimpleNamespace(**options)

    def get_value(self, name, cell, default):
        return self.columns[name][cell].item() if name in self.columns else default

    def get_neighbours(self, cell, kinds):
        return [other for other, kind in self.links[cell] if kind & int(kinds)]

    def get_growth_neighbours(self, cell, name, presampler, forward):
        role = self.cell_roles[cell]
        is_restricted = (presampler and role.presampler) or (
            forward and abs(self.cells["eta"][cell]) > role.restricted_beyond_eta
        )
        return self.get_neighbours(
            cell,
            Kind.NEXT_SAMPLING if is_restricted and name != "all_2d" else NEIGHBOURHOOD_MASKS[name],
        )

    def get_noise(self, cell, two_gaussian):
        if two_gaussian and "noise_sigma1" in self.cells and "noise" not in self.columns:
            model = [
                self.cells[f"noise_{x}"][cell] for x in ("sigma1", "sigma2", "ratio", "pileup")
            ]
            return float(np.float32(compute_two_gaussian_noise(self.energy[cell], *model)))
        return self.get_value("noise", cell, self.cells["noise"][cell])

    def is_bad(self, cell):
        recovered = self.get_value("recovered", cell, False) and self.cell_roles[cell].liquid_argon
        return self.get_value("bad", cell, False) and not (
            recovered and self.options.recovered_cells_good
        )

    def get_time(self, cell):
        time = self.get_value("time", cell, math.nan)
        is_valid = self.get_value("time_valid", cell, True) and not self.cell_roles[cell].presampler
        return time if is_valid and math.isfinite(time) else None

    def is_prompt(self, cell):
        return self.get_time(cell) is None or abs(self.get_time(cell)) < self.options.time_window

    def passes_time_cut(self, cell, significance):
        options, e = self.options, self.energy
        if (
            not options.time_cut
            or self.is_prompt(cell)
            or significance > options.time_exempt_significance
        ):
            return True
        if not (
            e[cell] > 0
            and -options.time_window
            < self.get_time(cell)
            < options.time_window + options.crosstalk_delay
        ):
            return False
        rules = {}
        if abs(self.cells["eta"][cell]) < self.cell_roles[cell].crosstalk_middle_below_eta:
            rules["phi"] = self.get_neighbours(cell, Kind.PREVIOUS_PHI | Kind.NEXT_PHI)
            rules["phi2"] = [
                second_neighbour
                for direction in (Kind.PREVIOUS_PHI, Kind.NEXT_PHI)
                for neighbour in self.get_neighbours(cell, direction)
                for second_neighbour in self.get_neighbours(neighbour, direction)
            ]
            rules["eta"] = self.get_neighbours(cell, Kind.PREVIOUS_ETA | Kind.NEXT_ETA)
            rules["2d"] = self.get_neighbours(cell, NEIGHBOURHOOD_MASKS["all_2d"])
        if abs(self.cells["eta"][cell]) < self.cell_roles[cell].crosstalk_back_below_eta:
            rules["3d"] = self.get_neighbours(cell, Kind.PREVIOUS_SAMPLING)
        return any(
            math.inf > e[other] > getattr(options, f"crosstalk_{rule}_ratio") * e[cell]
            and self.is_prompt(other)
            for rule, others in rules.items()
            if getattr(options, f"crosstalk_{rule}")
            for other in others
        )

    def classify_cells(self):
        """Return the seeds in rank order, the growth cells and the boundary cells."""
        options, seeds, growth, boundary = self.options, [], set(), set()
        for cell in np.flatnonzero(np.isfinite(self.energy)).tolist():
            noise = self.get_noise(cell, options.two_gaussian_noise)
            is_good = 0 < noise < math.inf and not self.is_bad(cell)
            significance = np.float32(self.energy[cell]) / np.float32(noise) if is_good else 1e-5
            if is_good and exceeds_threshold(
                significance, options.seed_threshold, options.absolute_seed
            ):
                if not self.passes_time_cut(cell, significance):
                    if options.drop_late_seeds:
                        continue
                elif self.layer[cell] in options.seed_layers:
                    seeds.append(
                        (abs(significance) if options.absolute_seed else significance, cell)
                    )
            if is_good and exceeds_threshold(
                significance, options.grow_threshold, options.absolute_grow
            ):
                growth.add(cell)
            if exceeds_threshold(
                significance, options.boundary_threshold, options.absolute_boundary
            ):
                boundary.add(cell)
        return [cell for _, cell in sorted(seeds, reverse=True)], growth, boundary

    def grow_parents(self):
        """Return the parents, as sets of cells."""
        options = self.options
        seeds, growth, boundary = self.classify_cells()
        origin = {seed: seed for seed in seeds}
        merged = {seed: {seed} for seed in seeds}
        active = list(seeds)  # stays in order of depth, then of origin
        for cell in active:
            for other in self.get_growth_neighbours(
                cell, options.neighbours, options.restrict_presampler, options.restrict_forward
            ):
                if other not in origin and (other in growth or other in boundary):
                    origin[other] = origin[cell]
                    if other in growth:
                        active.append(other)
                if other in growth:
                    union = merged[origin[cell]] | merged[origin[other]]
                    merged.update(dict.fromkeys(union, union))
        parents = defaultdict(set)
        for cell, seed in origin.items():
            parents[min(merged[seed])].add(cell)
        return [
            parent
            for parent in parents.values()
            if exceeds_threshold(
                self.compute_et(dict.fromkeys(parent, 1)), options.et_cut, options.absolute_et_cut
            )
        ]

    def compute_et(self, cluster):
        cells = list(cluster)
        e = self.energy[cells] * list(cluster.values())
        eta = abs(e) @ self.cells["eta"][cells] / abs(e).sum() if e.any() else 0
        return math.fsum(e) / math.cosh(eta)

    def get_energy_sort_key(self, cell):
        """Return a key that sorts cells by descending energy, then by descending index."""
        return -self.energy[cell], -cell

    def find_maxima(self, parents):
        options = self.options

        def get_compared_energy(cell):
            is_eligible = self.layer[cell] in (*options.primary_layers, *options.secondary_layers)
            e = abs(self.energy[cell]) if options.absolute_energy else max(self.energy[cell], 0)
            return e if is_eligible and not self.is_bad(cell) else 0

        primaries, candidates = set(), set()
        for parent in parents:
            for cell in parent:
                neighbours = [
                    c
                    for c in self.get_neighbours(
                        cell, NEIGHBOURHOOD_MASKS[options.split_neighbours]
                    )
                    if c in parent
                ]
                primary = self.layer[cell] in options.primary_layers
                rivals = [
                    c for c in neighbours if not primary or self.layer[c] in options.primary_layers
                ]
                if (
                    get_compared_energy(cell) >= options.maximum_energy
                    and len(neighbours) >= options.maximum_neighbours
                    and all(
                        get_compared_energy(cell) > get_compared_energy(rival) for rival in rivals
                    )
                ):
                    (primaries if primary else candidates).add(cell)

        def is_vetoed(cell, direction):
            reached = self.get_neighbours(cell, direction)
            for step in reached:
                reached += [
                    other for other in self.get_neighbours(step, direction) if other not in reached
                ]
            return any(
                c in primaries
                or (
                    c in candidates and self.get_energy_sort_key(c) < self.get_energy_sort_key(cell)
                )
                for c in reached
            )

        return primaries | {
            c for c in candidates if not (is_vetoed(c, INWARDS) or is_vetoed(c, OUTWARDS))
        }

    def regrow_parent(self, parent, maxima):
        """Return each reached cell's one or two maxima."""
        options = self.options
        owners = {cell: [cell] for cell in maxima}

        def collect_claims(frontier):
            new_claims = defaultdict(list)
            for cell in frontier:
                for other in self.get_growth_neighbours(
                    cell,
                    options.split_neighbours,
                    options.split_restrict_presampler,
                    options.split_restrict_forward,
                ):
                    if other in parent and other not in owners:
                        new_claims[other].append(owners[cell])
            return dict(
                sorted(new_claims.items(), key=lambda item: self.get_energy_sort_key(item[0]))
            )

        frontier, shared = sorted(maxima, key=self.get_energy_sort_key), []
        while frontier:
            new_claims = collect_claims(frontier)
            for cell, claimers in new_claims.items():
                owners[cell] = list(dict.fromkeys(c[0] for c in claimers))[
                    : 1 + options.share_cells
                ]
            frontier = [cell for cell in new_claims if len(owners[cell]) == 1]
            shared += [cell for cell in new_claims if len(owners[cell]) == 2]
        while shared:
            new_claims = collect_claims(shared)
            owners.update({cell: pairs[0] for cell, pairs in new_claims.items()})
            shared = list(new_claims)
        return owners

    def compute_weights(self, cell, pair, owners):
        energies, distances = [], []
        for maximum in pair:
            core = [c for c, cell_owners in owners.items() if cell_owners == [maximum]]
            e = self.energy[core]
            total = abs(e.sum()) if self.options.absolute_energy else e.sum()
            energies.append(total if total > 0 else 1)
            centroid = abs(e) @ self.position[core] / abs(e).sum()
            distances.append(np.linalg.norm(self.position[cell] - centroid))
        r = math.exp(np.clip((distances[0] - distances[1]) / self.options.shower_scale, -10, 10))
        terms = np.array([energies[0], r * energies[1]])
        return (terms / terms.sum()).astype(np.float32).tolist()

    def split_parents(self, parents):
        """Return the clusters, as dictionaries from cell to weight."""
        maxima = self.find_maxima(parents) if self.options.split else set()
        clusters = []
        for parent in parents:
            owners = self.regrow_parent(parent, parent & maxima)
            split_clusters = defaultdict(dict)
            for cell in sorted(parent):
                cell_owners = owners.get(cell, ["remainder"])
                weights = (
                    self.compute_weights(cell, cell_owners, owners)
                    if len(cell_owners) == 2
                    else [1]
                )
                for maximum, weight in zip(cell_owners, weights, strict=True):
                    split_clusters[maximum][cell] = weight
            clusters += split_clusters.values()
        return clusters
