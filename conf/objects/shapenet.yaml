# ShapeNetCore v1 or v2, as downloaded and unzipped. See docs/meshes.md.
_target_: sim.objects.shapenet
root: null  # the folder that holds the synset folders
lists: null  # a folder with the authors' three lists gives the paper's 117 classes in place of the 55
require_lists: false
allow_empty_classes: false
ignore: []  # synsets, models and archives to leave out
per_class: null  # at most this many objects of a class
classes: null  # only these, such as [chair,table]
hold_out: true  # false trains on every object, as the paper does
test_share: 0.2  # of each class, where no split is given
dev_share: 0.1  # of each class's other objects
split_seed: 0
exact_shares: false  # true gives each class exactly these shares, but adding objects then moves others
