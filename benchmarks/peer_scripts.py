"""What a user would write instead, run as whole scripts: python peer_scripts.py NAME ARGUMENT…"""

import json
import pickle
import sys
import time
from pathlib import Path

import numpy as np


def features(path):
    import pandas as pd

    return pd.read_csv(path).drop(columns="label", errors="ignore").to_numpy(float)


def pca_fit(path, output):
    import joblib
    from sklearn.decomposition import PCA

    joblib.dump(PCA(2).fit(features(path)), output)


def pca_embed(model, path):
    import joblib
    import pandas as pd

    pd.DataFrame(joblib.load(model).transform(features(path))).to_csv(sys.stdout, index=False)


def _then(name, function, *arguments):
    """One call, whose own seconds are printed."""
    start = time.perf_counter()
    result = function(*arguments)
    print(json.dumps({name: time.perf_counter() - start}))
    return result


def opentsne(path, output=None):
    from openTSNE import TSNE
    from sklearn.decomposition import PCA

    values = features(path)
    pca = PCA(50).fit(values)
    embedding = TSNE(n_jobs=-1, random_state=0).fit(pca.transform(values))
    if output:
        _then("save", lambda: Path(output).write_bytes(pickle.dumps((pca, embedding))))


def opentsne_embed(model, path, output):
    import pandas as pd

    pca, embedding = pickle.loads(Path(model).read_bytes())
    positions = _then("transform", lambda values: embedding.transform(pca.transform(values)), features(path))
    pd.DataFrame(positions).to_csv(output, index=False)


def umap(path, inverse):
    """The second ``fit`` call of its default layout, and the inverse of so many rows."""
    from umap import UMAP

    values = features(path)
    UMAP().fit(values[:5000])  # numba compiles most of UMAP in every process; that is left out
    model = UMAP()
    _then("fit", model.fit, values)
    _then("inverse", model.inverse_transform, model.embedding_[: int(inverse)] + 1e-3)


def umap_hdbscan(path):
    from fast_hdbscan import HDBSCAN
    from umap import UMAP

    values = features(path).astype(np.float32)
    for rows in (values[:10_000], values):  # the first call compiles
        start = time.perf_counter()
        reduced = UMAP(n_components=5, min_dist=0, compatibility_layout=False).fit_transform(rows)
        HDBSCAN(min_cluster_size=15).fit(reduced)
    print(json.dumps({"seconds": time.perf_counter() - start}))


def _fastest_umap(dims):
    from umap import UMAP

    return UMAP(n_components=dims, compatibility_layout=False)  # which uses rinnd if that is installed


def second_calls(library, path, rows, dims):
    """
    The seconds of the second ``fit_transform`` in a process, of that with its calibration, and of the second
    ``transform`` of 10,000 new rows.
    """
    if library == "dimred":
        from dimred_cli import GPLVM
    make, values = GPLVM if library == "dimred" else _fastest_umap, np.load(path)
    known, new = values[: int(rows)], values[-10_000:]
    first = make(int(dims))
    first.fit_transform(known[:60_000])
    getattr(first, "quality_", None)  # which is where dimred calibrates
    del first
    model, start = make(int(dims)), time.perf_counter()
    model.fit_transform(known)
    seconds = {"fit_transform": time.perf_counter() - start}
    getattr(model, "quality_", None)
    seconds["calibrated"] = time.perf_counter() - start
    for _ in range(2):
        start = time.perf_counter()
        model.transform(new)
    print(json.dumps(seconds | {"transform": time.perf_counter() - start}))


def umap_script(path):
    import pandas as pd

    pd.DataFrame(_fastest_umap(2).fit_transform(features(path))).to_csv("umap.csv")


def sklearn_tsne(path):
    import pandas as pd
    from sklearn.manifold import TSNE

    pd.DataFrame(TSNE().fit_transform(pd.read_csv(path))).to_csv("tsne.csv")


def gpytorch(path, dims, inducing, steps):
    """Its Bayesian GPLVM: an uncollapsed bound, Adam, minibatches of 100 and a PCA start."""
    import gpytorch as gp
    import torch
    from gpytorch.models.gplvm import BayesianGPLVM, VariationalLatentVariable

    torch.manual_seed(0)
    values = torch.tensor(features(path), dtype=torch.float32)
    values = (values - values.mean(0)) / (values - values.mean(0)).std()
    rows, columns = values.shape
    dims = int(dims)
    inducing = int(inducing)

    class Model(BayesianGPLVM):
        def __init__(self):
            posterior = gp.variational.CholeskyVariationalDistribution(inducing, torch.Size([columns]))
            strategy = gp.variational.VariationalStrategy(
                self, torch.randn(columns, inducing, dims), posterior
            )
            start = torch.nn.Parameter(values @ torch.pca_lowrank(values, dims)[2])
            prior = gp.priors.NormalPrior(torch.zeros(rows, dims), torch.ones(rows, dims))
            super().__init__(VariationalLatentVariable(rows, columns, dims, start, prior), strategy)
            self.kernel = gp.kernels.ScaleKernel(gp.kernels.RBFKernel(ard_num_dims=dims))

        def forward(self, points):
            return gp.distributions.MultivariateNormal(torch.zeros(points.shape[:-1]), self.kernel(points))

    model = Model()
    likelihood = gp.likelihoods.GaussianLikelihood()
    bound = gp.mlls.VariationalELBO(likelihood, model, num_data=rows)
    adam = torch.optim.Adam([*model.parameters(), *likelihood.parameters()], lr=0.01)
    start = time.perf_counter()
    for _ in range(int(steps)):
        batch = torch.randperm(rows)[:100]
        adam.zero_grad()
        (-bound(model(model.sample_latent_variable()[batch]), values[batch].T).sum()).backward()
        adam.step()
    positions = model.X.q_mu / model.kernel.base_kernel.lengthscale
    print(json.dumps({"seconds": time.perf_counter() - start, "positions": positions.tolist()}))


def gpytorch_step(path):
    """An exact objective and gradient on a GPU, in float32, with one Cholesky factor for all the columns."""
    import gpytorch as gp
    import torch

    values = torch.tensor(features(path), dtype=torch.float32, device="cuda")
    values = (values - values.mean(0)) / (values - values.mean(0)).std()
    points = torch.nn.Parameter(values @ torch.pca_lowrank(values, 2)[2])
    kernel = gp.kernels.ScaleKernel(gp.kernels.MaternKernel(2.5, ard_num_dims=2)).cuda()
    likelihood = gp.likelihoods.GaussianLikelihood().cuda()
    seconds = []
    with gp.settings.fast_computations(False, False, False):
        for _ in range(20):
            start = time.perf_counter()
            quadratic, volume = (
                kernel(points).add_diagonal(likelihood.noise).inv_quad_logdet(values, logdet=True)
            )
            (quadratic + values.shape[1] * volume).backward()
            torch.cuda.synchronize()
            seconds.append(time.perf_counter() - start)
    print(json.dumps({"seconds": min(seconds)}))


def _scanpy_map(cells):
    import scanpy as sc

    sc.pp.normalize_total(cells)
    sc.pp.log1p(cells)
    sc.pp.highly_variable_genes(cells, n_top_genes=2000, subset=True)
    sc.pp.pca(cells, 50)
    sc.pp.neighbors(cells)
    sc.tl.umap(cells)


def scanpy_recipe(path):
    """From the file to a UMAP, timed after a run on enough cells to compile everything."""
    import scanpy as sc

    _scanpy_map(sc.read_h5ad(path, backed="r")[::10].to_memory())
    start = time.perf_counter()
    _scanpy_map(sc.read_h5ad(path))
    print(json.dumps({"seconds": time.perf_counter() - start}))


def ingest(reference, query):
    import scanpy as sc

    known, new = sc.read_h5ad(reference), sc.read_h5ad(query)
    truth = new.obs.pop("label").to_numpy()
    _scanpy_map(known)
    sc.pp.normalize_total(new, target_sum=float(np.median(sc.read_h5ad(reference).X.sum(1).A1)))
    sc.pp.log1p(new)
    new = new[:, known.var_names].copy()
    sc.tl.ingest(
        new, known, obs="label", embedding_method="pca"
    )  # the labels go by the components either way
    print(json.dumps({"accuracy": float(np.mean(new.obs["label"].to_numpy() == truth))}))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
