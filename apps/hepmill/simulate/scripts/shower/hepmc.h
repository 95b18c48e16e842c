// A Detector that writes HepMC 2 to standard output, for a stock Delphes to read. The log goes to
// standard error. OUTPUT receives each shower's KeepProbability and PartonWeight, as floats.
#pragma once

#include <unistd.h>

#include <cstdio>
#include <string>

#include "plan.h"

class Detector {
 public:
  Detector(const char *, const char *outputPath, const std::string &, const Plan &plan)
      : plan(plan), weightFile(outputPath, std::ios::binary), pipe(fdopen(dup(STDOUT_FILENO), "w")) {
    dup2(STDERR_FILENO, STDOUT_FILENO);
  }

  // Delphes assumes that a vertex's daughters are contiguous, so the particles keep Pythia's order.
  void processEvent(const Pythia8::Event &event, const ShowerRecord &shower) {
    std::vector<int> indices;
    for (int i = 1; i < event.size(); ++i)
      if (plan.isStable(event[i]) || plan.isParton(event[i]) || plan.needsFullRecord)
        indices.push_back(i);
    std::vector<size_t> vertexOffsets;
    for (size_t i = 0; i < indices.size(); ++i)
      if (i == 0 || !haveSameVertex(event[indices[i - 1]], event[indices[i]])) vertexOffsets.push_back(i);
    fprintf(pipe, "E %ld 0 0 0 0 0 0 %zu 0 0 0 1 %.9g\nU GEV MM\n", shower.eventIndex,
            vertexOffsets.size(), shower.weight);
    vertexOffsets.push_back(indices.size());
    for (size_t vertex = 0; vertex + 1 < vertexOffsets.size(); ++vertex) {
      const size_t start = vertexOffsets[vertex], stop = vertexOffsets[vertex + 1];
      const Pythia8::Particle &first = event[indices[start]];
      fprintf(pipe, "V %d 0 %.7g %.7g %.7g %.7g 0 %zu 0\n", getVertexBarcode(first), first.xProd(),
              first.yProd(), first.zProd(), first.tProd(), stop - start);
      for (size_t i = start; i < stop; ++i) writeParticle(event, event[indices[i]]);
    }
    const float values[] = {shower.keepProbability, shower.partonWeight};
    weightFile.write(reinterpret_cast<const char *>(values), sizeof values);
  }

  void closeOutput() {
    weightFile.close();
    if (fclose(pipe) || !weightFile)
      throw std::runtime_error("cannot write the output file; is the disk full?");
  }

 private:
  static constexpr int kDecayedStatus = 2;
  const Plan &plan;
  std::ofstream weightFile;
  FILE *pipe;

  int getVertexBarcode(const Pythia8::Particle &particle) const {
    return plan.needsFullRecord ? -1 - particle.mother1() : -1;
  }

  bool haveSameVertex(const Pythia8::Particle &a, const Pythia8::Particle &b) const {
    return getVertexBarcode(a) == getVertexBarcode(b) && a.xProd() == b.xProd() && a.tProd() == b.tProd();
  }

  void writeParticle(const Pythia8::Event &event, const Pythia8::Particle &particle) {
    const bool hasEndVertex = plan.needsFullRecord && particle.daughter1();
    const int endVertex = hasEndVertex ? getVertexBarcode(event[particle.daughter1()]) : 0;
    const int status =
        plan.isStable(particle) ? 1 : particle.isFinal() ? kDecayedStatus : particle.statusHepMC();
    fprintf(pipe, "P %d %d %.9g %.9g %.9g %.9g %.7g %d 0 0 %d 0\n", particle.index(), particle.id(),
            particle.px(), particle.py(), particle.pz(), particle.e(), particle.m(), status, endVertex);
  }
};
