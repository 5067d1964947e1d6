// The numbers behind the explorer: the decoded grid, and the rows' own cells where the page holds them.

const BAR = 1.96; // deviations either side that cover 95%

/** Python's `decoded_grid`: means and deviations anywhere on the map, from the four grid points around. */
class DecodedGrid {
  constructor({ across, down, mean, logStd }) {
    Object.assign(this, { across, down, mean, logStd, width: mean.low.length });
    for (const part of [mean, logStd]) {
      const codes = (part.codes = part.changes);
      for (let i = this.width; i < codes.length; i++) codes[i] += codes[i - this.width];
    }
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

  /** One column's weighted mean over `corners`. */
  mixed({ codes, low, step }, corners, column) {
    let code = 0;
    for (const [point, weight] of corners) code += weight * codes[point * this.width + column];
    return low[column] + step[column] * code;
  }

  at(x, y) {
    const corners = this.corners(x, y);
    const row = (part) => part.low.map((_, column) => this.mixed(part, corners, column));
    return { mean: row(this.mean), std: row(this.logStd).map(Math.exp) };
  }
}

/** Every row's values in the modeled columns: its own, or else what is decoded at its place. */
class Table {
  constructor({ map, cells, firstWithCells, grid }) {
    Object.assign(this, { map, cells, grid: new DecodedGrid(grid), length: map.x.length });
    this.width = this.grid.width;
    this.firstWithCells = cells ? firstWithCells : this.length;
    this.placedRows = [...map.x.keys()].filter((row) => !Number.isNaN(map.x[row]));
  }

  hasCells(row) {
    return row !== null && row >= this.firstWithCells;
  }

  value(row, column) {
    const { cells, grid, map } = this;
    if (this.hasCells(row)) return cells.values[cells.starts[column] + cells.codes[(row - this.firstWithCells) * this.width + column]];
    return grid.mixed(grid.mean, grid.corners(map.x[row], map.y[row]), column);
  }

  /** A row's own cells, or null if the page lacks them. */
  own(row) {
    return this.hasCells(row) ? Float64Array.from({ length: this.width }, (_, column) => this.value(row, column)) : null;
  }

  column(column) {
    return Float64Array.from({ length: this.length }, (_, row) => this.value(row, column));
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
      const corners = [...weights];
      for (let column = 0; column < width; column++) sums[column] = decoded.length * grid.mixed(grid.mean, corners, column);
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
