"""Finding photos by word or by example, and sorting them into folders."""

from vgg16.search.finding import Match as Match
from vgg16.search.finding import Matches as Matches
from vgg16.search.finding import find as find
from vgg16.search.finding import find_like as find_like
from vgg16.search.sorting import SortedPhotos as SortedPhotos
from vgg16.search.sorting import sort_photos as sort_photos
