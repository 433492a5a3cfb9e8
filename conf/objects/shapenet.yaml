# ShapeNetCore v1 or v2, as downloaded and unzipped. See docs/howto/meshes.md.
# Missing models are counted as skipped. The loader is tested on the authors' lists and on other meshes in ShapeNet's
# layouts, and not on a ShapeNet download. For ShapeNet as GLB files, use objects=meshes.
_target_: sim.objects.shapenet
root: null  # the folder that holds the synset folders
lists: null  # a folder with the authors' three lists gives the paper's 117 classes in place of the 55
require_lists: false  # true refuses to run without those lists
allow_empty_classes: false  # true goes on even if every model of a class is missing
ignore: []  # synsets, models and archives to leave out
per_class: null  # at most this many objects of a class
classes: null  # only these, such as [chair,table]
hold_out: true  # false trains on every object, as the paper does
test_share: 0.2  # of each class, where no split is given
dev_share: 0.1  # of each class's other objects
split_seed: 0  # with the objects' names, it decides which are held out; the command's seed does not
exact_shares: false  # true gives each class exactly these shares, but adding objects then moves others
