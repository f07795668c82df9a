"""scikit-learn, gradient boosting, and SciPy's clustering and distances."""

from jupyter_memmagic.diagnosis.traps.trap import ALL_PAIRS, PAIRS, Trap, of

_WORKING_MEMORY = "`sklearn.set_config(working_memory=32)`"

TRAPS = (
    Trap(
        of("sklearn", "DBSCAN dbscan radius_neighbors radius_neighbors_graph")
        | of("sklearn", "RadiusNeighborsClassifier RadiusNeighborsRegressor query_radius")
        | of("scipy", "query_ball_point query_ball_tree query_pairs"),
        "holds the neighbours of every point at once, and each point has very many",
        "Lower `eps` or the radius, or merge points that nearly coincide and pass their counts as "
        "`sample_weight`; that can change the result. `HDBSCAN` and `OPTICS` need less. To only "
        "count neighbours, use `count_only=True` or `return_length=True`, or query in chunks.",
    ),
    Trap(
        of("sklearn", "AgglomerativeClustering AffinityPropagation SpectralClustering")
        | of("scipy", "linkage ward fclusterdata")
        | of("seaborn", "clustermap"),
        "needs the distance between every two rows",
        "Cluster a sample, or the centres from `MiniBatchKMeans` or `Birch`. scikit-learn's "
        "version needs less with a sparse `connectivity`, `linkage='single'` or "
        "`affinity='nearest_neighbors'`. Results change.",
    ),
    Trap(
        of("sklearn", "KernelPCA KernelRidge GaussianProcessRegressor GaussianProcessClassifier")
        | of("sklearn", "MDS Isomap LabelPropagation LabelSpreading"),
        "builds a kernel or distance matrix with a value for every pair of rows",
        "Fit on a sample of the rows, and predict in chunks. Or approximate the kernel with "
        "`Nystroem` and use a linear model; label spreading has `kernel='knn'`. Results change.",
    ),
    Trap(
        of("sklearn", "silhouette_score silhouette_samples"),
        "computes the distances between all rows, up to 1 GiB at a time",
        f"Work in smaller chunks with {_WORKING_MEMORY}, which gives the same score, or pass "
        "`sample_size=2000` for an estimate.",
    ),
    Trap(
        of("sklearn", "KNNImputer pairwise_distances_chunked"),
        "computes distances between rows, up to 1 GiB at a time",
        f"Work in smaller chunks with {_WORKING_MEMORY}. The result is the same.",
    ),
    Trap(
        of("sklearn", "KNeighborsMixin"),
        "compares the rows that you ask about with all that it was fitted on",
        f"Predict in chunks, or set {_WORKING_MEMORY}; with few columns use "
        "`algorithm='kd_tree'`. Fewer `n_neighbors` need less too, and change the result.",
    ),
    Trap(
        of("sklearn", "pairwise_distances cosine_similarity cosine_distances euclidean_distances")
        | of("sklearn", "linear_kernel rbf_kernel pairwise_kernels haversine_distances")
        | of("sklearn", "manhattan_distances")
        | of("scipy torch", "cdist pdist squareform distance_matrix"),
        ALL_PAIRS,
        f"{PAIRS} `pairwise_distances_chunked` and `pairwise_distances_argmin` make the chunks for "
        "you, and `paired_distances` compares row with row.",
    ),
    Trap(
        of("sklearn", "PolynomialFeatures"),
        "makes a column for every product of columns",
        "Lower `degree`, pass `interaction_only=True`, select or reduce the columns first, or use "
        "`PolynomialCountSketch`. Results change.",
    ),
    Trap(
        of("sklearn", "BaseForest BaseDecisionTree RandomForestClassifier RandomForestRegressor")
        | of("sklearn", "ExtraTreesClassifier ExtraTreesRegressor"),
        "grows each tree as deep as it can, with a number for every class in each node",
        "Limit the trees with `min_samples_leaf`, `max_depth` or `max_leaf_nodes`. That changes "
        "the model. If the target is a quantity, use a regressor: a classifier makes each value a "
        "class.",
        in_fit=True,
    ),
    Trap(
        of("sklearn", "OneHotEncoder LabelBinarizer MultiLabelBinarizer label_binarize"),
        "makes a dense column for every category",
        "Make it with `sparse_output=True`, and leave out `toarray()`.",
    ),
    Trap(
        of("sklearn", "confusion_matrix contingency_matrix"),
        "has a row and a column for every different label",
        "Check that you pass classes, not quantities or IDs. For many classes use "
        "`contingency_matrix(..., sparse=True)`, or name the few that matter in `labels=`.",
    ),
    Trap(
        of("sklearn", "CountVectorizer"),
        "collects every word and n-gram before it drops the rare ones",
        "Narrow `ngram_range`, or use `HashingVectorizer`, which keeps no vocabulary. `min_df` and "
        "`max_features` shrink only the result. Results change.",
        times=10,
    ),
    Trap(
        of("sklearn", "extract_patches_2d"),
        "copies out a patch at every pixel",
        "Pass `max_patches=`, or take views with `np.lib.stride_tricks.sliding_window_view`.",
    ),
    Trap(
        of("sklearn", "TSNE"),
        "keeps the neighbours of every row, or with `method='exact'` all pairs",
        "Use `method='barnes_hut'` with a modest `perplexity`, or embed a sample. Results change.",
        times=10,
    ),
    Trap(
        of("sklearn", "BaseLibSVM"),
        "caches kernel values, up to `cache_size` MB",
        "Lower `cache_size`, which only makes it slower. For many rows use `LinearSVC` or "
        "`SGDClassifier`.",
        "blown-up",
        times=10,
        in_fit=True,
    ),
    Trap(
        of("sklearn", "BaseMixture"),
        "keeps a full covariance matrix for each component, and a value for each row and component",
        "Use `covariance_type='diag'`, fewer components, or fewer columns (`PCA`). Results change.",
        "blown-up",
        times=10,
    ),
    Trap(
        of("sklearn", "PCA"),
        "decomposes the whole matrix, in several copies",
        "Ask for fewer `n_components` with `svd_solver='randomized'`, or use `IncrementalPCA`; "
        "for sparse data, `TruncatedSVD`.",
        "blown-up",
        in_fit=True,
    ),
    Trap(
        of("xgboost lightgbm", "cv"),
        "copies the data for every fold, and trains all the folds at once",
        "Lower `nfold`, or train one fold at a time, with `KFold` or `cross_val_score`.",
        times=3,
    ),
    Trap(
        of("lightgbm", "train LGBMModel"),
        "keeps a histogram of every feature for every leaf",
        "Limit them with `histogram_pool_size` (in MB), which only makes it slower. Fewer "
        "`num_leaves` or a lower `max_bin` help too, and change the model.",
        "blown-up",
        times=8,
        in_fit=True,
    ),
    Trap(
        of("xgboost", "train XGBModel"),
        "keeps a histogram of every feature for every node, and gradients for every class",
        "Lower `max_depth`, `max_bin` or `max_cached_hist_node`; the first two change the model. "
        "Use `tree_method='hist'` with a `QuantileDMatrix`, and check the number of classes.",
        "blown-up",
        times=8,
        in_fit=True,
    ),
)
