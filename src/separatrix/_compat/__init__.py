"""Standing in for scikit-learn, and handing models back to it."""
