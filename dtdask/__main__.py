import os
import sys

if __name__ == "__main__":
    # `python -m` imports from the current folder, which may be a downloaded data set. Only a checkout needs that.
    if sys.path[0] == os.getcwd() and not os.path.isdir(os.path.join(sys.path[0], "dtdask")):
        del sys.path[0]

    from dtdask.cli.main import main

    main()
