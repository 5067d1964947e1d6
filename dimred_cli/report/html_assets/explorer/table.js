// The numbers behind the explorer: the decoded grid, and the rows' own cells where the page holds them.

const BAR = 1.96; // deviations either side that cover 95%

/** From a row to a place, along the latent axes. */
function squaredDistance({ map: { x, y }, latent }, row, place) {
  return (x[row] - place[0]) ** 2 + (latent.length > 1 ? (y[row] - place[1]) ** 2 : 0);
}

/** The `count` of these rows that are nearest to a place, the nearest first. */
function nearestRows(data, rows, place, count) {
  const best = [];
  for (const row of rows) {
    const squared = squaredDistance(data, row, place);
    if (best.length === count && squared >= best.at(-1).squared) continue;
    best.splice(best.findLastIndex((other) => other.squared <= squared) + 1, 0, { row, squared });
    best.splice(count);
  }
  return best.map(({ row }) => row);
}

/** Python's `GridCoding`: at each grid point, a row as whole multiples of a few patterns. */
class CodedRows {
  constructor({ center, steps, axes, changes }) {
    const components = axes.length / center.length;
    const patterns = Float64Array.from(axes, (value, i) => value * steps[Math.floor(i / components)]);
    const points = changes.length / components;
    for (let i = 0; i < changes.length; i++) if (i % points) changes[i] += changes[i - 1];
    Object.assign(this, { center, patterns, codes: changes, components, points });
  }

  /** The weighted mean of the rows at some grid points, given as [point, weight] pairs. */
  mix(weighted) {
    const { center, patterns, codes, components, points } = this;
    const scores = new Float64Array(components);
    for (let k = 0; k < components; k++) for (const [point, weight] of weighted) scores[k] += weight * codes[k * points + point];
    return center.map((value, column) => {
      for (let k = 0; k < components; k++) value += scores[k] * patterns[column * components + k];
      return value;
    });
  }

  /** One column at every grid point. */
  column(column) {
    const { center, patterns, codes, components, points } = this;
    const values = new Float64Array(points).fill(center[column]);
    for (let k = 0; k < components; k++) {
      for (let point = 0; point < points; point++) values[point] += codes[k * points + point] * patterns[column * components + k];
    }
    return values;
  }
}

/** Python's `decoded_grid`: means and deviations anywhere on the map, from the four grid points around. */
class DecodedGrid {
  constructor({ across, down, mean, logStd, addedStd }) {
    Object.assign(this, { across, down, addedStd, mean: new CodedRows(mean), logStd: new CodedRows(logStd), width: mean.center.length });
  }

  /** The grid points around a place, each with its weight. */
  corners(x, y) {
    const [[left, right, rightward], [lower, upper, upward]] = [[x, this.across], [y, this.down]].map(([place, count]) => {
      const first = clamp(Math.floor(place * count - 0.5), 0, Math.max(0, count - 2));
      return [first, Math.min(first + 1, count - 1), place * count - 0.5 - first];
    });
    return [
      [lower * this.across + left, (1 - rightward) * (1 - upward)],
      [lower * this.across + right, rightward * (1 - upward)],
      [upper * this.across + left, (1 - rightward) * upward],
      [upper * this.across + right, rightward * upward],
    ];
  }

  at(x, y) {
    const corners = this.corners(x, y);
    return { mean: this.mean.mix(corners), std: this.logStd.mix(corners).map((log, column) => Math.hypot(Math.exp(log), this.addedStd[column])) };
  }
}

/** Every row's values in the modeled columns: its own, or else what is decoded at its place. */
class Table {
  constructor({ map, cells, firstWithCells, grid }) {
    Object.assign(this, { map, cells, grid: grid && new DecodedGrid(grid), length: map.x.length });
    this.width = this.grid?.width ?? 0; // a page of texts may hold no modeled column
    this.firstWithCells = cells ? firstWithCells : this.length;
    this.placedRows = [...map.x.keys()].filter((row) => !Number.isNaN(map.x[row]));
    this.trainingRows = this.placedRows.filter((row) => row < map.firstNew);
  }

  hasCells(row) {
    return row !== null && row >= this.firstWithCells;
  }

  cell(row, column) {
    const { values, starts, codes } = this.cells;
    return values[starts[column] + codes[(row - this.firstWithCells) * this.width + column]];
  }

  /** A row's own cells, or null if the page lacks them. */
  own(row) {
    return this.hasCells(row) ? Float64Array.from({ length: this.width }, (_, column) => this.cell(row, column)) : null;
  }

  column(column) {
    const { grid, map } = this;
    const decoded = this.firstWithCells ? grid.mean.column(column) : null;
    const decodedAt = (row) => grid.corners(map.x[row], map.y[row]).reduce((sum, [point, weight]) => sum + weight * decoded[point], 0);
    return Float64Array.from({ length: this.length }, (_, row) => (this.hasCells(row) ? this.cell(row, column) : decodedAt(row)));
  }

  /** Each column's total over `rows`, and how many cells that is of. */
  totals(rows) {
    const { cells, grid, map, width } = this;
    const [sums, counts] = [new Float64Array(width), new Float64Array(width)];
    const decoded = rows.filter((row) => !this.hasCells(row));
    if (decoded.length) {
      const weights = new Map();
      for (const row of decoded) {
        for (const [point, weight] of grid.corners(map.x[row], map.y[row])) weights.set(point, (weights.get(point) ?? 0) + weight / decoded.length);
      }
      sums.set(grid.mean.mix([...weights]).map((mean) => mean * decoded.length));
      counts.fill(decoded.length);
    }
    for (const row of rows) {
      if (!this.hasCells(row)) continue;
      const { codes, values, starts } = cells;
      const first = (row - this.firstWithCells) * width;
      for (let column = 0; column < width; column++) {
        const code = codes[first + column];
        if (!code) continue; // a gap
        sums[column] += values[starts[column] + code];
        counts[column]++;
      }
    }
    return { sums, counts };
  }

  /** Each column's mean over `rows`, and over all the others. */
  contrast(rows) {
    const all = (this.allTotals ??= this.totals(this.placedRows));
    const { sums, counts } = this.totals(rows);
    return {
      inside: sums.map((sum, column) => sum / counts[column]),
      outside: sums.map((sum, column) => (all.sums[column] - sum) / (all.counts[column] - counts[column] || NaN)),
    };
  }
}
